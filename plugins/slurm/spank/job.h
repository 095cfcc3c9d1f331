// What slurmctld says of a job. The job's environment is its user's to choose, so nothing is taken from there.
#pragma once

#include "base/result.h"

#include <vector>

namespace bulkhead::slurm {

struct Job {
    std::string account;
    std::string submit_host; // as its submitter's credential has it
    bool is_from_scrontab = false;
    std::vector<std::string> node_lists; // one for each part of a heterogeneous job
};

// The error has a code where slurmctld may be restarting.
Result<Job> load_job(uint32_t id);

// Empty for a job on one node.
std::vector<std::string> addresses_of_nodes(const Job &job);

// Shows in `scontrol show job` and sacct.
void set_admin_comment(uint32_t id, std::string text);

} // namespace bulkhead::slurm
