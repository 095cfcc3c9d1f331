// The supervisor enforces, without the agent, what Landlock and mounts cannot: narrower rules and patterns, for names
// that appear later too.
//
// It is a process beside the workload, in the same mounts and under Landlock's rules for the sandbox. The workload is
// under one more layer, which leaves it no right to write in the supervised trees and no way to trace the supervisor. A
// seccomp filter hands its calls on files over. The supervisor calls decide(), and makes each call itself. Should it
// die, those calls fail with ENOSYS.
#pragma once

#include "base/channel.h"
#include "sandbox/plan/plan.h"
#include "sandbox/record.h"

namespace bulkhead::sandbox {

// `has_namespace` says that the sandbox gets the mounts layer, and with it the privileges that come with that.
Result<> try_supervising(bool has_namespace);

// Whether Yama keeps a process from reading the memory of one that it has not started.
bool needs_ptrace_privilege();

// Returns a channel to the supervisor, which is no child of the caller and ends with the workload's last process.
Result<os::Channel> start_supervisor(const Plan &plan, Record record);

// Installs the filter in this process, and sends its listener to the supervisor. Needs no_new_privs.
Result<> hand_over_calls(const Supervision &supervision, const os::Channel &channel);

} // namespace bulkhead::sandbox
