// The configuration that was last in force, kept for a start that finds the folder bad.
#pragma once

#include "policy/folder/config_files.h"

namespace bulkhead::daemon {

Result<> save_last_good(const std::string &state_directory, const policy::ConfigFiles &files);
// Replaces these files in the copy, at a cost that does not grow with it.
Result<> amend_last_good(const std::string &state_directory, const policy::ConfigFiles &files);

// An error unless it is a copy of that folder.
Result<policy::ConfigFiles> load_last_good(const std::string &state_directory, const std::string &config_directory);

} // namespace bulkhead::daemon
