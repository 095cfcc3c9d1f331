// Slurm's jobs. A job's cgroup is bound for ownership, which confines slurmstepd as it opens the job's
// files, and each step's `user` cgroup to the project's rules.
#pragma once

#include "agent/projects/configuration.h"
#include "agent/workloads/sandboxes.h"
#include "agent/workloads/scheduled.h"
#include "api/protocol.h"

namespace bulkhead::daemon {

class Jobs {
  public:
    Jobs(const os::Cgroups &cgroups, maps::Locator &locator, const maps::Registry &registry, Projects &projects,
         Configuration &configuration, ScheduledWorkloads &scheduled)
        : cgroups_(cgroups), locator_(locator), registry_(registry), projects_(projects), configuration_(configuration),
          scheduled_(scheduled) {}

    // `pid` is slurmstepd's, and `cgroup` is where the kernel says that it runs. `level` is that of its user namespace,
    // which Slurm may have made for the job.
    Result<api::JobInfo> bind(pid_t pid, uint64_t cgroup, const api::JobRequest &request, bool may_wait = false,
                              uint32_t level = 0);

  private:
    Result<std::string> step_of(pid_t pid, uint64_t cgroup) const;
    Result<NewScheduled> choose_binding(const api::JobRequest &request, bool may_wait);
    Result<> bind_tasks(const std::string &step, uint32_t project, const api::JobRequest &request, uint32_t level);

    const os::Cgroups &cgroups_;
    maps::Locator &locator_;
    const maps::Registry &registry_;
    Projects &projects_;
    Configuration &configuration_;
    ScheduledWorkloads &scheduled_;
};

bool is_job_cgroup(std::string_view path);

// What a launcher in the job needs to know of it.
void describe_job(const maps::Workload &step, api::ProjectInfo &info);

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
