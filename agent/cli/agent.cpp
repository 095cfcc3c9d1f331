#include "agent/cli/commands.h"
#include "agent/cli/output.h"
#include "agent/daemon/daemon.h"

#include <filesystem>

namespace bulkhead::cli {

int agent(const std::string &config_directory, const std::string &state_directory) {
    using std::filesystem::absolute;
    auto config = policy::load_config(config_directory);
    if (!config) {
        return report(config.error(), bad_input);
    }
    for (const std::string &warning : config->warnings) {
        notice(warning);
    }
    const auto result = daemon::run(
        {std::move(*config), absolute(config_directory), absolute(state_directory), absolute(control::socket_path()),
         notice, [](std::string_view line) { return os::write_all(STDOUT_FILENO, line).has_value(); }});
    return result ? success : report(result.error(), failure);
}

} // namespace bulkhead::cli
