// Which project owns a file, through any mount: as the configuration declares, and as a plan assigns.
#pragma once

#include "migrate/plan.h"
#include "policy/decision/mounts.h"

namespace bulkhead::migrate {

// The answer of the access decision, for a path with no symlinks.
std::optional<policy::Owners::Root> owner_of(const std::string &path, const policy::Mounts &mounts,
                                             const policy::Owners &owners);

struct ForeignTree {
    std::string description; // "PATH: belongs to project Q"
    std::string recipient;   // the project that would get it
};

// Each place in a session, or in a project's new directory, that holds files of another owner: a root or another
// session, by any mount or as a symlinked session's target; a partitioned directory; a mount that hides where its files
// come from. It goes by the mount table, and walks no tree.
Result<std::vector<ForeignTree>> find_foreign_trees(const Plan &plan, const site::Site &site);

} // namespace bulkhead::migrate
