// The settings of git, and those among them that name files.
#pragma once

#include "sandbox/checkout/git.h"

namespace bulkhead::sandbox {

struct GitSetting {
    std::string key, value; // the key's section and name are in lower case

    bool operator==(const GitSetting &) const = default;
};

// Those of one file's text, without what it includes.
Result<std::vector<GitSetting>> parse_git_settings(std::string_view text);

struct GitConfig {
    std::vector<std::string> files;     // its own, and those that they include on any condition
    std::vector<std::string> mentioned; // lists of ignored names, attributes and templates
    std::vector<std::string> hooks;     // the values of core.hooksPath, which may be relative
    std::string worktree;               // the value of core.worktree
    std::vector<std::string> unknown;   // why a file could not be read

    void read(const std::string &file, const std::string &home);
};

} // namespace bulkhead::sandbox
