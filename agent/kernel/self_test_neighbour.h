// The self-test's probes of the rules between workloads. For this folder's sources only.
#pragma once

#include "base/cgroups.h"

namespace bulkhead::kernel {

// `owner` is bound to a project, and `other` to none. A process in the first makes a listener. One in the second must
// be refused that listener and that process, and the caller must not.
Result<> probe_neighbours(const os::Cgroup &owner, const os::Cgroup &other);

} // namespace bulkhead::kernel
