// Proof that the attached programs run. Attaching succeeds even on a kernel that never calls them.
#pragma once

#include "agent/kernel/programs.h"
#include "agent/maps/maps.h"

namespace bulkhead::kernel {

// Has a child process make one call of each family of hooks, before and after it is bound. Turns the cache on, if the
// directories that it makes and moves in `scratch` outdate it.
Result<> self_test(Programs &programs, maps::Edges &edges, os::Cgroups &cgroups, const std::string &scratch);

} // namespace bulkhead::kernel
