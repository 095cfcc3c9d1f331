// The supervisor keeps, without the agent, what Landlock and mounts cannot: narrower rules and patterns, for names that
// appear later too.
//
// It is a process beside the workload, in the same mounts and under Landlock's rules for the sandbox. The workload is
// under one more layer, which leaves it no right to write in the supervised trees and no way into the supervisor. A
// seccomp filter hands its calls on files over. The supervisor asks the decision, and makes each call itself. Should it
// die, those calls fail with ENOSYS.
#pragma once

#include "sandbox/plan/plan.h"
#include "sandbox/record.h"

namespace bulkhead::sandbox {

class Supervisor {
  public:
    // It is no child of the caller, and ends with the last process of the workload.
    static Result<Supervisor> start(const Plan &plan, Record record);

    // From here on it gets the calls of this process and its descendants. Needs no_new_privs.
    Result<> take_over() const;

  private:
    Supervisor(const Supervision &supervision, os::Fd channel)
        : supervision_(&supervision), channel_(std::move(channel)) {}

    const Supervision *supervision_;
    os::Fd channel_;
};

} // namespace bulkhead::sandbox
