// A workload may confine parts of itself further with Landlock. A call that the supervisor makes for such a part must
// meet those rules too, so for each such domain it keeps a thread that has entered the same rulesets.
//
// The kernel does not tell which domain a process is in. So the supervisor marks the process, by its limit on file
// locks: children inherit it, Linux no longer uses it, and the filter keeps the workload from changing it.
#pragma once

#include "sandbox/supervisor/task.h"

#include <sys/resource.h>

#include <map>
#include <memory>
#include <mutex>

namespace bulkhead::sandbox::supervisor {

class Domains {
  public:
    Domains();

    // Call it before the task enters the ruleset.
    Result<> enter(const Task &task, os::Fd ruleset);

    Result<long> perform(pid_t task, const std::function<long()> &system_call);

    [[nodiscard]] bool is_nested(pid_t task);
    [[nodiscard]] bool may_trace(pid_t task, pid_t other);

  private:
    class Domain;

    // Null for a task in no nested domain.
    Result<std::shared_ptr<Domain>> domain_of(pid_t task);
    void forget_unused();

    std::mutex mutex_;
    rlim_t unmarked_, next_mark_;
    std::map<rlim_t, std::shared_ptr<Domain>> domains_;
    size_t next_sweep_ = 64;
    bool has_any_ = false;
};

} // namespace bulkhead::sandbox::supervisor
