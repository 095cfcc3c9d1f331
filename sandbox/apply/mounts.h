// The mounts layer: carries out a plan in the launcher's own mount namespace.
#pragma once

#include "sandbox/plan/mount_plan.h"

namespace bulkhead::sandbox {

// Mounts the views first. Every view's source is opened before any target is mounted over.
Result<> apply_mounts(const std::vector<policy::View> &views, const MountPlan &plan);

} // namespace bulkhead::sandbox
