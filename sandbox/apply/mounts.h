// The mounts layer: carries out a plan in the launcher's own mount namespace.
#pragma once

#include "sandbox/plan/mount_plan.h"

namespace bulkhead::sandbox {

// Every source is read before any target is covered.
Result<> mount_views(const std::vector<policy::View> &views);

Result<> apply_mounts(const MountPlan &plan);

} // namespace bulkhead::sandbox
