// Landlock and mounts know nothing of live paths, so a launcher must find the snapshot directories that exist.
#pragma once

#include "policy/decision/snapshots.h"

#include <set>
#include <vector>

namespace bulkhead::sandbox {

// Those in any directory above one of the paths, but for /.
std::set<std::string> snapshot_directories_above(const std::vector<std::string> &paths,
                                                 const policy::SnapshotNames &names);

} // namespace bulkhead::sandbox
