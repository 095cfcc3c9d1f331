// The boundary between projects, for HTTP.
#pragma once

#include "base/result.h"

#include <functional>
#include <vector>

namespace bulkhead::gateway {

struct Options {
    std::string root, config_directory;
    std::vector<std::string> addresses;
    std::string token; // empty: none is asked for
    std::string project_header;
    std::function<void(std::string_view)> notice, log_refusal;
};

// Returns only if it cannot start.
Result<> run(Options options);

} // namespace bulkhead::gateway
