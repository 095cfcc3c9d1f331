// Reads files and config folders from this machine.
#pragma once

#include "config/version.h"
#include "policy/format/config.h"

namespace bulkhead::config {

Result<std::string> read_text(const std::string &file); // "-" is stdin. Stops soon after max_file_size
Result<Document> read_yaml(const std::string &file);    // one that a user names

// The files that count, with no text yet.
Result<ConfigFiles> list_config_files(const std::string &directory);
// The same, of those with these names. It lists no directory.
Result<ConfigFiles> find_config_files(const std::string &directory, const std::set<std::string> &names);
bool is_project_file(std::string_view name); // within projects/
// As they are between two commands. A daemon has a Watcher read them instead.
Result<ConfigFiles> read_config_files(const std::string &directory);

using policy::parse_config;
Result<Config> parse_config(const ConfigFiles &files, const Discovered &earlier = {});
// For a command. A directory with no part of a config folder is an error: it is the wrong one, or is not mounted.
Result<Config> load_config(const std::string &directory);

} // namespace bulkhead::config
