// Runs a step for each session of a plan, several at a time.
#pragma once

#include "migrate/losses.h"
#include "migrate/plan.h"

#include <atomic>
#include <functional>

namespace bulkhead::migrate {

struct Progress {
    std::atomic<uint64_t> sessions = 0, bytes = 0;
    std::atomic<uint64_t> skipped = 0; // of those sessions, the ones that an earlier run finished
    Losses losses;
};

struct Work {
    const Plan &plan;
    unsigned threads; // including the caller's
    Progress &progress;
};

using Step = std::function<Result<>(const std::string &session, const std::string &project)>;

// Runs the step for each session, on several threads. Returns the errors, sorted. Stops early on a full disk.
std::vector<std::string> for_each_session(const Work &work, const Step &step);

} // namespace bulkhead::migrate
