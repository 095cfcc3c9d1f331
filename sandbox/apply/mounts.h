// The mounts layer: carries out a plan in the launcher's own mount namespace.
#pragma once

#include "sandbox/plan/mount_plan.h"

namespace bulkhead::sandbox {

Result<> apply_mounts(const std::vector<policy::View> &views, const MountPlan &plan);

} // namespace bulkhead::sandbox
