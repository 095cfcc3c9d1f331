// From the flags of `bulkhead run` to a confined process:
//
//   flags and files -> Spec;  the machine -> Host;  make_plan(Spec, Host) -> Plan;  refuse, or apply(Plan)
#pragma once

#include "sandbox/apply/apply.h"

namespace bulkhead::sandbox {

// Confines the calling process. The launcher then executes the command in place, so signals, status and job control are
// the command's own. After an error the process may be confined in part, and must not run the command.
//
// With a PID namespace it returns in a new process, and the calling one stands in for that (apply/processes.h).
Result<Plan> confine_self(const Options &options, const Notice &notice, const AtExit &at_exit = [](const Ending &) {});

// The plan that confine_self() would apply, or refuse.
Result<Plan> preview(Options options, bool asks_agent = true);

} // namespace bulkhead::sandbox
