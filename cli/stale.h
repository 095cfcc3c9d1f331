// A process is stale while it holds a file, open or mapped, that its rules now refuse, or a directory that
// another machine has moved.
#pragma once

#include "cli/workloads.h"

namespace bulkhead::cli {

struct StaleFile {
    pid_t pid = 0;
    std::string path, reason;
    bool may_be_passed_in = false; // a standard stream that no rule names, as a log often is
};

// Leaves in the workload only the processes that are stale beyond doubt, and returns their files.
Result<std::vector<StaleFile>> keep_stale(Workload &workload);

Result<> report_stale_workloads(); // on stderr

// Makes a change to the projects, and then lists or kills the processes that it has left stale. Returns the exit
// status, as `change` does.
int with_stale_check(bool kills, const std::function<int()> &change);

} // namespace bulkhead::cli
