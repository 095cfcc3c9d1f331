// Where the configuration and the state are: as given, or else the running agent's, or else the default.
#pragma once

#include "cli/command.h"
#include "site/site.h"

namespace bulkhead::cli {

inline constexpr const char *default_config_directory = "/etc/bulkhead";
inline constexpr const char *default_state_directory = "/var/lib/bulkhead";

struct Folders {
    std::string given_config, given_state; // empty if not given

    void add_config_option(Command &command);
    Option add_state_option(Command &command);

    [[nodiscard]] std::string config() const;
    [[nodiscard]] std::string state() const;
    [[nodiscard]] site::AgentPaths agent_paths() const;
};

// Whether an agent runs here, and follows that folder.
bool agent_follows(const std::string &config_directory);

} // namespace bulkhead::cli
