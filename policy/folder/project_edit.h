// Changes to a config folder's project files. Comments and layout stay as they were typed.
#pragma once

#include "policy/folder/config_files.h"

namespace bulkhead::policy {

// Each changes one file of `files`, and returns its name. The caller checks the folder as a whole.
Result<std::string> apply_project(ConfigFiles &files, const std::string &text, const std::string &source);
Result<std::string> delete_project(ConfigFiles &files, const std::string &project);

// An instance of a template gets a file of its own, which overrides it.
Result<std::string> add_root(ConfigFiles &files, const std::string &project, const std::string &path);
Result<std::string> remove_root(ConfigFiles &files, const std::string &project, const std::string &path);
Result<std::string> add_prefix(ConfigFiles &files, const std::string &project, const std::string &prefix);

std::string unused_name(const ConfigFiles &files, const std::string &stem);

// The folder as if it held only the file that bears the project's name, which must define it.
Result<ConfigFiles> read_own_file(const std::string &directory, const std::string &project);

} // namespace bulkhead::policy
