// Removes the cgroups of ended jobs that Slurm has left.
#pragma once

#include "agent/workloads/sandboxes.h"
#include "agent/workloads/scheduled.h"

namespace bulkhead::daemon {

// Slurm gives up on removing a job's cgroups while a sandbox's cgroup is among them. This removes them, for such jobs
// alone: any other job's cgroups are left to Slurm, even while they are empty.
class Sweeper {
  public:
    Sweeper(os::Cgroups &cgroups, Sandboxes &sandboxes, const ScheduledWorkloads &scheduled);

    void on_tick();

  private:
    void sweep(const std::string &job);

    os::Cgroups &cgroups_;
    std::set<std::string> jobs_; // the cgroups of those that have held a sandbox
};

} // namespace bulkhead::daemon
