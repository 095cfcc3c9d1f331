// Slurm's jobs. A job's cgroup is bound for ownership, which holds slurmstepd as it opens the job's
// files, and each step's `user` cgroup to the project's rules.
#pragma once

#include "agent/requests/questions.h"

namespace bulkhead::daemon {

Result<control::JobInfo> bind_job(Node &node, const Caller &caller, const kernel::Peer &peer,
                                  const control::JobRequest &request);

// What a launcher in the job needs to know of it.
void describe_job(const audit::SandboxLabels &labels, control::ProjectInfo &info);

// Slurm gives up on removing a job's cgroups while a sandbox's is still among them.
void sweep_jobs(const Node &node);

} // namespace bulkhead::daemon
