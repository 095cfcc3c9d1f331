// A PID namespace: the workload sees no process outside, and all that it has started ends with the command.
//
//   the caller's process    stays outside, and stands in for the command: signals, stops and the exit status
//   └─ init                 pid 1, whose end kills the rest
//      └─ the command
//
// All three stay in the caller's process group, so the terminal and a shell's jobs reach the command directly.
#pragma once

#include "base/result.h"

namespace bulkhead::sandbox {

// Tries in a child process. A container that masks parts of /proc forbids a new one.
Result<> try_pid_namespace();

// Returns in the command's process, which has a mount namespace of its own with a new /proc. The calling process keeps
// only stderr and `kept`, and after the workload's end calls `at_exit` and ends as the command did.
Result<> enter_pid_namespace(int kept, const std::function<void()> &at_exit);

} // namespace bulkhead::sandbox
