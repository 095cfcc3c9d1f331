// The network of a sandbox: its policy's rules with the flags.
#pragma once

#include "policy/decision/network.h"
#include "sandbox/spec/context.h"

namespace bulkhead::sandbox {

Result<> add_network_flags(const Options &options, policy::Network &network);

// Takes out of the presets what would lead past the network namespace.
void remove_ways_around_network(policy::Entries &entries);

} // namespace bulkhead::sandbox
