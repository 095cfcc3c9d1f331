// The sections `network_policies`, `network_middlewares`, `loopback` and `credentials` of a sandbox policy.
#pragma once

#include "policy/decision/network.h"
#include "policy/format/field.h"

namespace bulkhead::policy {

Result<Network> parse_network(const Field &root, std::vector<std::string> &warnings);

// The rule that --allow-host gives.
Result<NetworkRule> rule_for_host(std::string_view text);

// For the rules of a file and of flags together.
Result<> check_network(const Network &network);

} // namespace bulkhead::policy
