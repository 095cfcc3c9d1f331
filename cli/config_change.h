// Changes the config folder under its lock, and has this node's agent take the change.
#pragma once

#include "policy/folder/config_files.h"

#include <functional>

namespace bulkhead::cli {

using Edit = std::function<Result<>(policy::ConfigFiles &)>;

// Applies the edit to `files`, and checks the folder as a whole. Returns warnings.
Result<std::vector<std::string>> try_edit(policy::ConfigFiles &files, const Edit &edit);

// Returns the exit status. An edit may name the one project that it changes, and a root whose owner it changes too. If
// the agent vouches for the result, no other project's file is then read.
int change_config(const std::string &directory, const Edit &edit, const std::string &project = "",
                  const std::string &root = "");

} // namespace bulkhead::cli
