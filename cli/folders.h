// Where the configuration and the state are: as given, or else the running agent's, or else the default.
#pragma once

#include "cli/commands.h"

namespace bulkhead::cli {

inline constexpr const char *default_config_directory = "/etc/bulkhead";
inline constexpr const char *default_state_directory = "/var/lib/bulkhead";

std::string config_directory(const Arguments &arguments);
std::string state_directory(const Arguments &arguments);

// Whether an agent runs here, and follows that folder.
bool agent_follows(const std::string &config_directory);

} // namespace bulkhead::cli
