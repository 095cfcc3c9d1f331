// Answers `bulkhead denials` for those who cannot read the store: a workload gets its cgroup's, and a user their uid's.
#pragma once

#include "agent/server/permissions.h"

namespace bulkhead::daemon {

// One page of those with an id above `after`.
Result<api::DenialPage> own_denials(const Requester &requester, int64_t after, const std::string &store,
                                    const maps::Registry &registry, const os::Cgroups &cgroups);

} // namespace bulkhead::daemon
