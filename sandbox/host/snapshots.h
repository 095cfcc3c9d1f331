// Landlock and mounts cannot map a snapshot's path to the live one, so the launcher finds the snapshot directories.
#pragma once

#include "sandbox/host/host.h"

#include <set>
#include <vector>

namespace bulkhead::sandbox {

// The snapshot directories in any ancestor of one of the paths.
std::set<std::string> snapshot_directories_above(const std::vector<std::string> &paths,
                                                 const policy::SnapshotNames &names, const TypeOf &type_of);

// A mount cannot mask a name in every snapshot, so these hide each snapshot directory above another project's root or a
// denied path, as a root of no project. The denied paths are as the sandbox sees them through `views`.
void hide_snapshots_of_roots(policy::Owners &owners, std::string_view project);
Result<> hide_snapshots_of_denied(policy::Owners &owners, const policy::Entries &entries,
                                  const std::vector<policy::View> &views);

} // namespace bulkhead::sandbox
