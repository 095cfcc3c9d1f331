// Slurm's jobs. A job's cgroup is bound for ownership, which confines slurmstepd as it opens the job's
// files, and each step's `user` cgroup to the project's rules.
//
// A step that a workload has submitted is held to that workload's rules as a whole, since slurmstepd opens files and
// runs a script of the submitter's choice. The step's cgroup then has the project and the grants, and both `slurm` and
// `user` in it have the submitter's sandbox.
#pragma once

#include "agent/projects/configuration.h"
#include "agent/workloads/scheduled.h"
#include "agent/workloads/tickets.h"
#include "api/protocol.h"

namespace bulkhead::daemon {

class Jobs {
  public:
    Jobs(const os::Cgroups &cgroups, maps::Locator &locator, const maps::Registry &registry, Projects &projects,
         Configuration &configuration, ScheduledWorkloads &scheduled, const Tickets &tickets)
        : cgroups_(cgroups), locator_(locator), registry_(registry), projects_(projects), configuration_(configuration),
          scheduled_(scheduled), tickets_(tickets) {}

    // `pid` is slurmstepd's, and `cgroup` is where the kernel says that it runs. `level` is that of its user namespace,
    // which Slurm may have made for the job.
    Result<api::JobInfo> bind(pid_t pid, uint64_t cgroup, const api::JobRequest &request, bool may_wait = false,
                              uint32_t level = 0);

  private:
    Result<std::string> step_of(pid_t pid, uint64_t cgroup) const;
    Result<NewScheduled> choose_binding(const api::JobRequest &request, bool may_wait);
    Result<Submitter> submitter_of(const api::JobRequest &request) const;
    Result<uint32_t> project_of_step(const Submitter &submitter, uint64_t job, const api::JobRequest &request,
                                     bool may_wait);
    Result<NewScheduled> with_grants(uint32_t project, const api::JobRequest &request, uint32_t level);
    Result<> bind_submitted(const std::string &step, uint32_t project, const Submitter &submitter,
                            const api::JobRequest &request, uint32_t level);
    Failure refuse(const std::string &step, const api::JobRequest &request, const Error &cause);

    const os::Cgroups &cgroups_;
    maps::Locator &locator_;
    const maps::Registry &registry_;
    Projects &projects_;
    Configuration &configuration_;
    ScheduledWorkloads &scheduled_;
    const Tickets &tickets_;
};

bool is_job_cgroup(std::string_view path);
bool is_slurmstepd_cgroup(std::string_view path);

// What a launcher in the job needs to know of it.
void describe_job(const maps::Workload &step, api::ProjectInfo &info);

} // namespace bulkhead::daemon
