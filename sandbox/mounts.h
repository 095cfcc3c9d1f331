// The mounts layer: carries out a plan in the launcher's own mount namespace.
#pragma once

#include "sandbox/mount_plan.h"

namespace bulkhead::sandbox {

mode_t type_on_disk(const std::string &path);

Result<> apply_mounts(const MountPlan &plan);

// Whether a descriptor that the command inherits is a directory, which leads around every mount.
bool inherits_directory();

} // namespace bulkhead::sandbox
