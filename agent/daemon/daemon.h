// The node agent, from start to end.
#pragma once

#include "policy/settings.h"

#include <functional>

namespace bulkhead::daemon {

struct Options {
    std::string config_directory, state_directory, socket; // absolute
    std::function<void(std::string_view)> notice;
    std::function<bool(std::string_view)> log_denials; // returns whether the lines were written
};

// Returns on SIGTERM or SIGINT, which leave enforcement on, or after `detach`.
// `settings` gives what cannot change while it runs.
Result<> run(const Options &options, const policy::Settings &settings);

} // namespace bulkhead::daemon
