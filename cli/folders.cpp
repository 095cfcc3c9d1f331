#include "cli/folders.h"

namespace bulkhead::cli {
namespace {

const control::Status &agent_or_defaults() {
    static const control::Status status = control::ask(control::StatusRequest{.is_brief = true})
                                              .value_or(control::Status{.config_directory = default_config_directory,
                                                                        .state_directory = default_state_directory});
    return status;
}

} // namespace

std::string config_directory(const Arguments &arguments) {
    return arguments.run.config_directory.empty() ? agent_or_defaults().config_directory
                                                  : arguments.run.config_directory;
}

std::string state_directory(const Arguments &arguments) {
    return arguments.state_directory.empty() ? agent_or_defaults().state_directory : arguments.state_directory;
}

bool agent_follows(const std::string &config_directory) {
    std::error_code missing;
    return !agent_or_defaults().version.empty() &&
           std::filesystem::equivalent(config_directory, agent_or_defaults().config_directory, missing);
}

} // namespace bulkhead::cli
