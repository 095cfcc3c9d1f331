// The network of a sandbox: its policy's rules with the flags.
#pragma once

#include "policy/decision/network.h"
#include "sandbox/developer/settings.h"
#include "sandbox/spec/context.h"

namespace bulkhead::sandbox {

// Also follows the variables that credentials name.
Result<> add_network_flags(const Options &options, policy::Network &network, policy::Environment &environment);

// For any program. A port of the loopback is opened whole, and an address that no rule reaches is passed over.
void allow_server(policy::Network &network, const policy::Destination &server, policy::Endpoint endpoint);

// For downloads. A rule that names a mirror already is left to say what it allows.
void allow_mirrors(policy::Network &network, const std::vector<Mirror> &mirrors);

// The relay then reaches every host, and the ports of the loopback that are open now.
void allow_everything(policy::Network &network, const policy::Origin &origin);

// Takes out of the presets what would lead past the network namespace.
void remove_ways_around_network(policy::Entries &entries);

} // namespace bulkhead::sandbox
