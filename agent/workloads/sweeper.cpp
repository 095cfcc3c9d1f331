#include "agent/workloads/sweeper.h"

#include "agent/workloads/jobs.h"

#include <algorithm>

namespace bulkhead::daemon {

Sweeper::Sweeper(os::Cgroups &cgroups, Sandboxes &sandboxes, const ScheduledWorkloads &scheduled) : cgroups_(cgroups) {
    // The last agent may have removed a sandbox from any of these, and died before it swept.
    for (const auto &[id, workload] : scheduled.running()) {
        if (is_job_cgroup(workload.path)) {
            jobs_.insert(workload.path);
        }
    }
    sandboxes.on_removal([this](std::string_view path) {
        while (!path.empty() && !is_job_cgroup(path)) {
            path = parent_of(path);
        }
        if (!path.empty()) {
            jobs_.emplace(path);
        }
    });
}

// slurmstepd is in the job's cgroup for as long as any step lasts, and locks the scope while it moves in.
void Sweeper::sweep(const std::string &job) {
    if (!cgroups_.is_empty(job)) {
        return;
    }
    const auto scope = cgroups_.open(std::string(parent_of(job)));
    if (!scope || !cgroups_.try_lock(*scope) || !cgroups_.is_empty(job)) {
        return;
    }
    std::vector<std::string> paths = cgroups_.descendants(job);
    std::ranges::reverse(paths);
    paths.push_back(job);
    for (const std::string &path : paths) {
        static_cast<void>(cgroups_.remove(path)); // the next tick tries again
    }
}

void Sweeper::on_tick() {
    for (const std::string &job : jobs_) {
        sweep(job);
    }
    std::erase_if(jobs_, [&](const std::string &job) { return !cgroups_.open(job); });
}

} // namespace bulkhead::daemon
