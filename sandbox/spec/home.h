// What a home directory holds: tools that `developer` grants, and what no sandbox should get by accident.
#pragma once

#include "policy/decision/entry.h"
#include "sandbox/checkout/git.h"

namespace bulkhead::sandbox {

// As programs find it, by the variable. Empty if there is none.
std::string own_home();

// Empty unless the variable holds an absolute path.
std::string path_in_variable(const char *variable);

// Where programs keep such files, by their variables or else in the home.
std::string config_home(const std::string &home);
std::string state_home(const std::string &home);
std::string cargo_home(const std::string &home);

// The files that git reads in every repository.
std::vector<std::string> global_git_files(const std::string &home);
GitConfig global_git_config(const std::string &home);

// The grants of `developer` for those of the paths that exist.
policy::Entries read_only_in(const std::string &home, const std::vector<std::string> &paths);
policy::Entries tools_in_home(const std::string &home);

bool holds_keys(const std::string &path, const std::string &home); // or lies in a directory of keys
bool holds_start_up_files(const std::string &path, const std::string &home);

std::vector<std::string> keys_in_home(const std::string &home);
std::vector<std::string> start_up_files_in_home(const std::string &home); // which programs outside would run

} // namespace bulkhead::sandbox
