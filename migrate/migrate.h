// Carries out a plan, or checks that it was.
#pragma once

#include "migrate/work.h"

namespace bulkhead::migrate {

// Gives each of the plan's projects its directory of sessions.
Result<> make_directories(const Plan &plan);

// Makes the target with those directories, and copies nothing. The descriptor keeps other migrations out.
Result<os::Fd> prepare_target(const Plan &plan);

// Each returns one sentence for each session that failed. The projects must own their directories before the copy. A
// session takes its name only once it is whole and on disk, and is never written again: it may be in use by then.
Result<std::vector<std::string>> copy_sessions(const Work &work);
Result<std::vector<std::string>> compare_sessions(const Work &work);

} // namespace bulkhead::migrate
