// Landlock and mounts know nothing of live paths, so a launcher must find the snapshot directories that exist.
#pragma once

#include "sandbox/host/host.h"

#include <set>
#include <vector>

namespace bulkhead::sandbox {

// Those in any directory above one of the paths.
std::set<std::string> snapshot_directories_above(const std::vector<std::string> &paths,
                                                 const policy::SnapshotNames &names, const TypeOf &type_of);

// A mount cannot cover a name in each snapshot, so it covers their directory. These make roots of no project of those
// above the other projects' roots, and above the denied paths, which are spelled as they are seen through `views`.
void hide_snapshots_of_roots(policy::Owners &owners, std::string_view project);
Result<> hide_snapshots_of_denied(policy::Owners &owners, const policy::Entries &entries,
                                  const std::vector<policy::View> &views);

} // namespace bulkhead::sandbox
