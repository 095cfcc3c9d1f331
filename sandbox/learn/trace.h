// Runs a command unconfined, and reports each path that it or a descendant is about to use.
// It rests on seccomp's user notification, so it needs neither root nor the agent.
#pragma once

#include "base/result.h"

#include <functional>
#include <vector>

namespace bulkhead::learn {

enum class Use { read, ask, write, execute, create, open_or_create, change_name, connect };

// The path is absolute, and may hold symlinks and `..`.
using Report = std::function<void(Use use, const std::string &path)>;

// Returns the command's status as a shell would, once every process that it started has ended.
// An error's code is that of the exec, if that is what failed. `output` becomes its stdout.
Result<int> trace(std::vector<std::string> command, int output, const Report &report);

} // namespace bulkhead::learn
