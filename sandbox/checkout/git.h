// Has git read its own files, so that bulkhead never reads them differently.
#pragma once

#include "base/result.h"

#include <vector>

namespace bulkhead::sandbox {

// The start of a regular file, or nothing. It never waits for a pipe that a workload has left in its place.
std::string start_of_file(const std::string &path);

// Runs the system's git in /, with no settings and only these variables, so that it runs nothing of a checkout's.
// Returns its output. The error's code is ENOENT where there is no git.
Result<std::string> run_git(const std::vector<std::string> &arguments, std::string_view input = "",
                            const std::vector<std::string> &variables = {});

} // namespace bulkhead::sandbox
