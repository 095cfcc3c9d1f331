// The node agent, from start to end.
#pragma once

#include "policy/config.h"

#include <functional>

namespace bulkhead::daemon {

struct Options {
    policy::Config config;
    std::string config_directory, state_directory, socket; // absolute
    std::function<void(std::string_view)> notice;
    std::function<bool(std::string_view)> log_denial;
};

// Returns on SIGTERM or SIGINT, which leave enforcement on, or after `detach`.
Result<> run(Options options);

} // namespace bulkhead::daemon
