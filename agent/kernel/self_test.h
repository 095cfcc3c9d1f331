// Proof that the attached programs run. Attaching succeeds even on a kernel that never calls them.
#pragma once

#include "agent/kernel/programs.h"
#include "base/cgroups.h"

namespace bulkhead::kernel {

// Has a child process open `/`, before and after it is bound to a rule set that grants nothing.
Result<> self_test(const Programs &programs, os::Cgroups &cgroups);

} // namespace bulkhead::kernel
