#include "cli/folders.h"

#include "api/client.h"

namespace bulkhead::cli {
namespace {

const api::Status &agent_or_defaults() {
    static const api::Status status = api::ask(api::StatusRequest{.is_brief = true})
                                          .value_or(api::Status{.config_directory = default_config_directory,
                                                                .state_directory = default_state_directory});
    return status;
}

} // namespace

void Folders::add_config_option(Command &command) {
    if (const char *directory = getenv("BULKHEAD_CONFIG")) {
        given_config = directory;
    }
    command.text("--config", given_config, "DIR", "The config folder [$BULKHEAD_CONFIG, or /etc/bulkhead]");
}

Option Folders::add_state_option(Command &command) {
    return command.text("--state-dir", given_state, "DIR", "Holds the denial store [/var/lib/bulkhead]");
}

std::string Folders::config() const {
    return given_config.empty() ? agent_or_defaults().config_directory : given_config;
}

std::string Folders::state() const {
    return given_state.empty() ? agent_or_defaults().state_directory : given_state;
}

site::AgentPaths Folders::agent_paths() const {
    return {config(), state(), api::socket_path()};
}

bool agent_follows(const std::string &config_directory) {
    std::error_code missing;
    return !agent_or_defaults().version.empty() &&
           std::filesystem::equivalent(config_directory, agent_or_defaults().config_directory, missing);
}

} // namespace bulkhead::cli
