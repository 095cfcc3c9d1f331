// Which changes of a repository's settings a workload may make: those that make git run nothing.
#pragma once

#include "sandbox/checkout/git.h"

#include <optional>

namespace bulkhead::sandbox {

struct SettingsFile {
    std::string directory; // the git directory that holds it
    bool is_users = false; // of the repository that the sandbox started in, whose remotes say where its user pushes
};

// Returns the key of the first setting that may not be added, changed or removed, or nothing.
std::optional<std::string> forbidden_change(const SettingsFile &file, std::vector<GitSetting> before,
                                            std::vector<GitSetting> after);

} // namespace bulkhead::sandbox
