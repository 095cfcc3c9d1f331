// What a home directory holds: tools that `developer` grants, and what no sandbox should get by accident.
#pragma once

#include "policy/decision/entry.h"
#include "sandbox/checkout/git.h"

namespace bulkhead::sandbox {

// As programs find it, by the variable. Empty if there is none.
std::string own_home();

// The files that git reads in every repository.
std::vector<std::string> global_git_files(const std::string &home);
GitConfig global_git_config(const std::string &home);

// The toolchains that exist, and git's configuration, all read-only.
policy::Entries tools_in_home(const std::string &home, const GitConfig &git);

std::vector<std::string> keys_in_home(const std::string &home);
std::vector<std::string> start_up_files_in_home(const std::string &home); // which programs outside would run

} // namespace bulkhead::sandbox
