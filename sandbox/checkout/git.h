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

// With the files that it includes for that repository, which may be empty.
Result<std::vector<GitSetting>> settings_with_includes(std::string_view text, const std::string &home,
                                                       const std::string &git_dir);

// The output of a plumbing command that runs no hook and no filter. Empty if it fails.
std::string read_repository(const std::string &git_dir, const std::vector<std::string> &words,
                            std::string_view input = "");
std::vector<std::string> remote_addresses(const std::string &git_dir, const std::string &home);
// Relative to `top`, and sorted. A directory ends with a slash. `excludes` are files like .gitignore.
std::vector<std::string> ignored_names(const std::string &top, const std::string &git_dir,
                                       const std::vector<std::string> &excludes);

struct GitConfig {
    std::vector<std::string> files;     // config files, with their includes on any condition
    std::vector<std::string> excludes;  // lists of ignored names
    std::vector<std::string> mentioned; // attributes and templates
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
