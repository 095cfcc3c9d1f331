// The node agent, from start to end.
#pragma once

#include "agent/audit/denial.h"
#include "policy/format/settings.h"

#include <functional>
#include <span>

namespace bulkhead::daemon {

struct Options {
    std::string config_directory, state_directory, socket; // absolute
    std::function<void(std::string_view)> notice;
    std::function<size_t(std::span<const audit::Denial>)> log_denials; // returns how many it wrote
    std::function<void(const char *)> tell_supervisor;                 // as sd_notify
    std::string nri_socket;                                            // empty outside Kubernetes
    std::string metrics_address;                                       // overrides the setting
};

// Returns on SIGTERM or SIGINT, which leave enforcement on, or after `detach`.
// `settings` gives what cannot change while it runs.
Result<> run(const Options &options, const policy::Settings &settings);

} // namespace bulkhead::daemon
