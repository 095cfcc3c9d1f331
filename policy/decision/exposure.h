// A rule that spans the directory of other projects' roots also reaches whatever lies there and is no root: a deleted
// project's files and, for a sandbox without the agent, a root that is made after its start.
#pragma once

#include "policy/decision/owners.h"

namespace bulkhead::policy {

// One warning for each rule that spans another project's root outside any partitioned directory. Such a rule also
// reaches a deleted project's files there and, in a sandbox without the daemon, a root that is added after its start.
std::vector<std::string> find_spanning_rules(const Owners &owners, std::string_view project, const Entries &entries);

} // namespace bulkhead::policy
