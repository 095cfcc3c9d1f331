// Carries out a plan, or checks that it was.
#pragma once

#include "migrate/copy.h"
#include "migrate/plan.h"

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

// Gives each of the plan's projects its directory of sessions.
Result<> make_directories(const Plan &plan);

// Makes the target with those directories, and copies nothing. The descriptor's flock keeps other migrations out.
Result<os::Fd> prepare_target(const Plan &plan);

// Each returns one message for each session that failed. The projects must own their directories before the copy. A
// session is renamed into place only once it is complete and synced, and is never written again: it may be in use.
Result<std::vector<std::string>> copy_sessions(const Work &work);
Result<std::vector<std::string>> compare_sessions(const Work &work);

} // namespace bulkhead::migrate
