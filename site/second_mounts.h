// A server's directory can be mounted twice, whole or in part, as two filesystems. The kernel sees no relation between
// them, so each root must be declared on both.
#pragma once

#include "base/mounts.h"
#include "policy/decision/owners.h"
#include "site/resolve.h"

namespace bulkhead::site {

bool may_be_one_export(const os::Mount &one, const os::Mount &other);

struct Joined {
    std::vector<std::string> roots; // that were added
    std::vector<std::string> notes; // on the mounts that may show a root, and cannot be joined
};

// Adds the roots and the partitioned directories again, at their paths on each other mount of the same server.
Joined join_second_mounts(const std::vector<os::Mount> &mounts, Owners &owners);

// From each place where another mount of the same server shows one of the paths, or a part, to what it shows.
PathMap<std::string> on_second_mounts(const std::vector<os::Mount> &mounts, const PathMap<bool> &paths);

} // namespace bulkhead::site
