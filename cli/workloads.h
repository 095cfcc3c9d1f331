// Finds the node's workloads with their processes, and ends them.
#pragma once

#include "api/client.h"

namespace bulkhead::cli {

struct Process {
    pid_t pid = 0;
    uid_t user = 0;
    std::string cgroup;
    std::vector<pid_t> threads;
};

struct Workload {
    api::WorkloadInfo info;
    std::vector<Process> processes;
    pid_t hung = 0; // the process at which the search for stale ones had to stop
};

// Empty text matches everything.
struct Selection {
    std::string project, session, job;
};

struct FoundWorkloads {
    std::vector<Workload> workloads; // all for root, else the caller's own
    size_t withheld = 0;
    bool knows_project = true;
};

Result<FoundWorkloads> find_workloads(const Selection &selection);

// Leaves in a workload only the processes that are to end.
using ProcessFilter = std::function<Result<>(Workload &)>;

// Returns how many processes it has ended, once they are gone. With no `filter` it ends whole workloads.
Result<size_t> end_processes(const Selection &selection, const ProcessFilter &filter = {});

} // namespace bulkhead::cli
