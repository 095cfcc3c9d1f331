// The boundary between projects, for HTTP.
#pragma once

#include "site/site.h"

namespace bulkhead::gateway {

struct Options {
    std::string root;
    site::AgentPaths agent;
    std::vector<std::string> addresses;
    std::string token; // empty: none is asked for
    std::string project_header;
    Notice notice, log_refusal;
};

// Returns only if it cannot start.
Result<> run(Options options);

} // namespace bulkhead::gateway
