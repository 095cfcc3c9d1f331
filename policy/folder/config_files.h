// Reads files and config folders from this machine.
#pragma once

#include "policy/format/config.h"

#include <filesystem>
#include <map>
#include <vector>

namespace bulkhead::policy {

Result<std::string> read_text(const std::string &file); // "-" is stdin. Stops soon after max_file_size
Result<Document> read_yaml(const std::string &file);

// In order, without the hidden names that editors and Kubernetes volumes leave.
Result<std::vector<std::filesystem::directory_entry>> list_directory(const std::string &directory);

Result<ConfigFiles> read_config_files(const std::string &directory);
Result<Config> parse_config(const ConfigFiles &files); // with this machine's instances of its templates
Result<Config> load_config(const std::string &directory);

// Differs whenever the file, or the names in the directory, may have changed.
std::string version_of(const std::string &path);

// By path. Differs whenever a file of the folder, or the names in one of `listed`, may have changed.
using Fingerprint = std::map<std::string, std::string>;
Fingerprint config_fingerprint(const std::string &directory, const std::vector<std::string> &listed);

} // namespace bulkhead::policy
