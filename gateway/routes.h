// From a request to its answer.
#pragma once

#include "base/slots.h"
#include "gateway/access.h"
#include "gateway/gateway.h"

namespace bulkhead::gateway {

struct Gateway {
    const Options &options; // `root` has no symlinks, and `project_header` is in lower case
    Snapshots snapshots;
    Refusals refusals;
    Slots connections; // by party
    Slots requests;    // in progress, by project
};

Result<> check_root(const std::string &root);

http::Response answer(Gateway &gateway, const http::Request &request);

} // namespace bulkhead::gateway
