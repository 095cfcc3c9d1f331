// The commands. Each returns the program's exit status.
#pragma once

#include "agent/sandbox/plan.h"

namespace bulkhead::cli {

enum Exit { success = 0, failure = 1, bad_input = 2, refused = 125, cannot_execute = 126, not_found = 127 };

int run(const sandbox::Options &options, std::vector<std::string> command);
int check(const std::string &path, bool json);
int doctor(bool json);
int agent(const std::string &config_directory, const std::string &state_directory);
int status(bool json);
int bind(const std::string &project, const std::string &cgroup);
int unbind(const std::string &cgroup);
int detach();

Result<control::Status> agent_status();

} // namespace bulkhead::cli
