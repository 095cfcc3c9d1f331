// One endpoint of `network_policies`, in OpenShell's schema.
#pragma once

#include "policy/decision/network.h"
#include "policy/format/field.h"

namespace bulkhead::policy {

Result<Endpoint> parse_endpoint(const Field &item, std::vector<std::string> &warnings);

Result<std::string> parse_host(const Field &field); // which may have wildcards
Result<uint16_t> parse_port(const Field &field);
Result<std::string> parse_glob(const Field &field);

// Refuses a host that no rule could ever reach.
Result<> check_reachable(const std::string &host);

} // namespace bulkhead::policy
