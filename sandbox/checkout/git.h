// Runs git to read its config files and its index, so that bulkhead never parses them differently.
#pragma once

#include "base/result.h"

#include <vector>

namespace bulkhead::sandbox {

// The first MiB of a regular file, or empty. It never blocks on a FIFO that a workload has left at the path.
std::string read_file_head(const std::string &path);

struct GitSetting {
    std::string key, value; // the key's section and name are in lower case

    bool operator==(const GitSetting &) const = default;
};

// The settings in one config file's text, without those of the files that it includes.
Result<std::vector<GitSetting>> parse_git_settings(std::string_view text);

struct GitConfig {
    std::vector<std::string> files;     // config files, with their includes on any condition
    std::vector<std::string> mentioned; // lists of ignored names, attributes and templates
    std::vector<std::string> hooks;     // the values of core.hooksPath, which may be relative
    std::string worktree;               // the value of core.worktree
    std::vector<std::string> unknown;   // why a file could not be read

    void read(const std::string &file, const std::string &home);
};

// Git rereads a file whose mtime is in the second in which the index was written, so in a fresh clone `git commit -a`
// would fail on a tracked file that is denied. In that case this has git refresh the index, which may wait a second.
void refresh_index(const std::string &top, const std::string &git_dir,
                   const std::function<bool(const std::string &path)> &is_denied);

} // namespace bulkhead::sandbox
