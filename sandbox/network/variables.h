// The environment of a workload that has a network of its own.
#pragma once

#include "policy/decision/network.h"

namespace bulkhead::sandbox {

// Replaces each credential with its placeholder, removes the site's proxies, which the relay uses in the workload's
// place, and has programs trust the authorities in `certificates`, unless that is empty.
void set_network_variables(const policy::Network &network, const std::string &certificates);

} // namespace bulkhead::sandbox
