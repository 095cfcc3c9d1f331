// The configuration that was last in force, kept for a start that finds the folder bad.
#pragma once

#include "policy/format/change.h"

namespace bulkhead::daemon {

Result<> save_last_good(const std::string &state_directory, const policy::ConfigFiles &files);
// At a cost that does not grow with the copy, but for a rewrite each time that it has doubled.
Result<> amend_last_good(const std::string &state_directory, const policy::Edits &edits);

// An error unless it is a copy of that folder.
Result<policy::ConfigFiles> load_last_good(const std::string &state_directory, const std::string &config_directory);

} // namespace bulkhead::daemon
