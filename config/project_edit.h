// Changes to a config folder's project files.
#pragma once

#include "config/project_file.h"

namespace bulkhead::config {

// What tells a file from every other: a project's name, or a template's directory.
Result<std::string> subject_of(const std::string &text, const std::string &file);

// Whether it is valid as a project, a template or a list of hidden roots.
bool is_config_text(const std::string &text);

// Each changes one file of `files`, and returns its name. The caller checks the folder as a whole.
Result<std::string> apply_project(ConfigFiles &files, const std::string &text, const std::string &source);
Result<std::string> delete_project(ConfigFiles &files, const std::string &project);

Result<std::string> add_root(ConfigFiles &files, const std::string &project, const std::string &path);
// With the shares, rules and views in it, since it is about to be hidden.
Result<std::string> remove_root(ConfigFiles &files, const std::string &project, const std::string &path);
// The same for a root that is to be an ordinary path. Its rules and views stay, except in a partitioned directory.
Result<std::string> release_root(ConfigFiles &files, const std::string &project, const std::string &path);
// The roots, rules and views in it go along. Its shares end, since the new owner has not given them.
Result<> move_root(ConfigFiles &files, const std::string &path, const std::string &to);

// Has a project whose file replaces a template's instance follow that template, or one that follows it do so in its
// mode. It keeps what it has beyond the template, the roots that it lacks, and a stricter mode.
Result<> follow_template(ConfigFiles &files, const std::string &project);

// The documents of a YAML text that has several, or else the text.
std::vector<std::string> documents_in(const std::string &text);
std::vector<std::string_view> lines_with_ends(std::string_view text); // which are LF, CRLF or CR

// The file with that subject. One that no longer parses is known by its name, so that it can be replaced or deleted.
std::optional<std::string> file_of(const ConfigFiles &files, const std::string &subject);
std::string unused_name(const ConfigFiles &files, const std::string &stem);

// The folder as if it held only the file that bears the project's name, which must define it.
Result<ConfigFiles> read_own_file(const std::string &directory, const std::string &project);

} // namespace bulkhead::config
