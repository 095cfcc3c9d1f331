// Changes the config folder under its lock, and has this node's agent take the change.
#pragma once

#include "policy/folder/config_files.h"

#include <functional>

namespace bulkhead::cli {

using Edit = std::function<Result<>(policy::ConfigFiles &)>;

// Applies the edit to `files`, and checks the folder as a whole. Returns warnings.
Result<std::vector<std::string>> try_edit(policy::ConfigFiles &files, const Edit &edit);

// Returns the exit status.
int change_config(const std::string &directory, const Edit &edit);

// Spares a large folder the reading and checking of every file, where the agent can vouch for the root.
Result<> add_root_quickly(const std::string &directory, const std::string &project, const std::string &path);

} // namespace bulkhead::cli
