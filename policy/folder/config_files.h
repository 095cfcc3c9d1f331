// The bytes of a config folder, so that they can be kept, or changed and checked before they are written.
#pragma once

#include "base/result.h"

#include <filesystem>
#include <map>
#include <vector>

namespace bulkhead::policy {

struct ConfigFiles {
    std::string directory;
    std::map<std::string, std::string> texts; // by name: agent.yaml, projects/p.yaml
    std::vector<std::string> warnings;

    bool operator==(const ConfigFiles &) const = default;
    [[nodiscard]] std::string path_of(const std::string &name) const { return std::filesystem::path(directory) / name; }
};

// In order, without the hidden names that editors and Kubernetes volumes leave.
Result<std::vector<std::filesystem::directory_entry>> list_directory(const std::string &directory);

Result<ConfigFiles> read_config_files(const std::string &directory);

// Differs whenever the file, or the names in the directory, may have changed.
std::string version_of(const std::string &path);

// By path. Differs whenever a file of the folder, or the names in one of `listed`, may have changed.
using Fingerprint = std::map<std::string, std::string>;
Fingerprint config_fingerprint(const std::string &directory, const std::vector<std::string> &listed);

} // namespace bulkhead::policy
