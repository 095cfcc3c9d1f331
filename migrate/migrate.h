// Carries out a plan, or checks that it was.
#pragma once

#include "migrate/work.h"

namespace bulkhead::migrate {

// Gives each of the plan's projects its directory of sessions.
Result<> make_directories(const Plan &plan);

// Makes the target with those directories, and copies nothing. The descriptor's flock keeps other migrations out.
Result<os::Fd> prepare_target(const Plan &plan);

// Each returns one message for each session that failed. The projects must own their directories before the copy. A
// session is renamed into place only once it is complete and synced, and is never written again: it may be in use.
Result<std::vector<std::string>> copy_sessions(const Work &work);
Result<std::vector<std::string>> compare_sessions(const Work &work);

} // namespace bulkhead::migrate
