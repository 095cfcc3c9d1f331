// From a path as someone typed it to a question for the decision.
#pragma once

#include "policy/decision/inquiry.h"
#include "site/resolve.h"

#include <sys/types.h>

namespace bulkhead::site {

// A terminal is the workload's own if it controls `process`.
Inquiry inquire(const std::string &access, const std::string &path, const OnDisk &on_disk, pid_t process);

} // namespace bulkhead::site
