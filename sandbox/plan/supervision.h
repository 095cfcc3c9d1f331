// What of a sandbox is left to the supervisor.
#pragma once

#include "sandbox/plan/plan.h"

namespace bulkhead::sandbox {

// What Landlock and mounts cannot enforce. `narrowed` is a MountPlan's.
Supervision supervision_wanted(const Plan &plan, const PathMap<unsigned> &narrowed);

Gap gap_without_supervisor(const Supervision &wanted, const Layers &layers);

// Fills in the trees that only the supervisor may write, and the Landlock layers that enforce that.
void split_landlock_layers(const PathMap<unsigned> &narrowed, Plan &plan);

} // namespace bulkhead::sandbox
