// The configuration that was last in force, kept for a start that finds the folder bad.
#pragma once

#include "policy/format/delta.h"

namespace bulkhead::daemon {

// A delta is appended, so it costs what it changes, but for a rewrite each time that the file has doubled.
Result<> save_last_good(const std::string &state_directory, const policy::FileDelta &files);

// An error unless it is a copy of that folder.
Result<policy::ConfigFiles> load_last_good(const std::string &state_directory, const std::string &config_directory);

} // namespace bulkhead::daemon
