// Answers `why` about what belongs to a project by who made it: a listener, a process or an IPC object.
#pragma once

#include "agent/projects/projects.h"
#include "api/protocol.h"
#include "policy/decision/neighbours.h"

namespace bulkhead::daemon {

class NeighbourQueries {
  public:
    NeighbourQueries(const os::Cgroups &cgroups, const maps::Bindings &bindings, const maps::Edges &edges,
                     const maps::Machine &machine, const maps::Registry &registry, const Projects &projects)
        : cgroups_(cgroups), bindings_(bindings), edges_(edges), machine_(machine), registry_(registry),
          projects_(projects) {}

    Result<policy::Explanation> why(const api::WhyConnectRequest &request) const;
    // `by_rules` is the answer by the path alone, which stands unless the file is another project's.
    Result<policy::Explanation> why(const api::WhyRequest &request, policy::Explanation by_rules) const;

  private:
    struct Asker {
        policy::Neighbour neighbour;
        policy::OwnMounts mounts;
        uint32_t grants = 0;
        bool has_own_network = false;
    };

    Result<Asker> asker_of(pid_t pid, const std::string &project) const;
    [[nodiscard]] std::string project_of(const Result<os::Cgroup> &cgroup) const;

    const os::Cgroups &cgroups_;
    const maps::Bindings &bindings_;
    const maps::Edges &edges_;
    const maps::Machine &machine_;
    const maps::Registry &registry_;
    const Projects &projects_;
};

} // namespace bulkhead::daemon
