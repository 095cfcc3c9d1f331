#include "agent/projects/configuration.h"
#include "base/systemd.h"
#include "cli/denial_log.h"
#include "cli/folders.h"
#include "cli/output.h"

namespace bulkhead::cli {
namespace {

std::string absolute(const std::string &given, const std::string &fallback) {
    const std::string path = std::filesystem::absolute(given.empty() ? fallback : given);
    return policy::normal_path(path).value_or(path);
}

} // namespace

int agent(const Arguments &arguments) {
    const daemon::Options options{absolute(arguments.run.config_directory, default_config_directory),
                                  absolute(arguments.state_directory, default_state_directory),
                                  absolute("", control::socket_path()),
                                  notice,
                                  log_denials,
                                  os::tell_systemd,
                                  arguments.nri_socket,
                                  arguments.metrics_address};
    if (const auto loaded = os::load_systemd(); !loaded) {
        return report(loaded.error(), failure);
    }
    policy::Settings settings;
    if (const auto config = daemon::read_config_to_start(options)) {
        settings = config->settings;
    } else {
        return report(config.error(), bad_input);
    }
    const auto result = daemon::run(options, settings);
    return result ? success : report(result.error(), failure);
}

} // namespace bulkhead::cli
