// What the agent has learned of the node, and needs again while storage does not answer. The next agent gets it too.
#pragma once

#include "agent/maps/maps.h"
#include "site/site.h"

namespace bulkhead::daemon {

struct PersistedState {
    PathMap<site::Resolved> links; // the declared paths that lead through one
    policy::Discovered discovered;
    std::set<std::string> unfollowed_roots; // in force only as they are written
    std::set<std::string> job_scopes;       // the cgroups in which Slurm makes its jobs'

    bool operator==(const PersistedState &) const = default;
};

PersistedState read_persisted_state(const maps::PinnedStore &pinned_store);
Result<> write_persisted_state(maps::PinnedStore &pinned_store, const PersistedState &state);

} // namespace bulkhead::daemon
