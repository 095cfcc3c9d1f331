// What the agent has learned of the node, and needs again while storage does not answer. The next agent gets it too.
#pragma once

#include "agent/maps/maps.h"
#include "policy/folder/site.h"

namespace bulkhead::daemon {

struct Memory {
    PathMap<policy::Resolved> links; // the declared paths that lead through one
    policy::Discovered discovered;
    std::set<std::string> unfollowed_roots; // in force only as they are written
    std::set<std::string> job_scopes;       // the cgroups in which Slurm makes its jobs'

    bool operator==(const Memory &) const = default;
};

Memory read_memory(const maps::Handover &handover);
Result<> write_memory(maps::Handover &handover, const Memory &memory);

} // namespace bulkhead::daemon
