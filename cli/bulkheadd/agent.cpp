#include "agent/daemon.h"
#include "agent/kernel/programs.h"
#include "agent/kernel/support.h"
#include "api/protocol.h"
#include "cli/bulkheadd/denial_log.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "cli/services.h"

#include <malloc.h>
#include <systemd/sd-daemon.h>

namespace bulkhead::cli {
namespace {

std::string absolute(const std::string &given, const std::string &fallback) {
    const std::string path = std::filesystem::absolute(given.empty() ? fallback : given);
    return normal_path(path).value_or(path);
}

} // namespace

int run_agent(const AgentOptions &options) {
    const Folders &folders = options.folders;
    const daemon::Options agent{{absolute(folders.given_config, default_config_directory),
                                 absolute(folders.given_state, default_state_directory),
                                 absolute("", api::socket_path())},
                                options.nri_socket,
                                options.metrics_address,
                                notice,
                                log_denials,
                                [](const char *state) { sd_notify(0, state); },
                                options.gate,
                                options.early_namespaces};
    mallopt(M_ARENA_MAX, 1); // or what the workers allocate could not reuse what the loop has freed
    const auto settings = daemon::read_settings_to_start(agent.paths, agent.overrides());
    if (!settings) {
        return report(settings.error(), bad_input);
    }
    const auto ended = daemon::run(agent, *settings);
    if (options.shows_log) {
        fmt::print(stderr, "{}", kernel::verifier_log());
    }
    return status_of(ended);
}

Result<api::KernelFeatures> try_enforcing(bool shows_log) {
    auto features = kernel::try_enforcing();
    if (shows_log) {
        fmt::print(stderr, "{}", kernel::verifier_log());
    }
    return features;
}

} // namespace bulkhead::cli
