// What a container may use beside its project's roots and rules, by the paths that it sees.
#pragma once

#include "agent/workloads/scheduled.h"
#include "base/mounts.h"
#include "plugins/kubernetes/pod.h"
#include "policy/decision/owners.h"
#include "policy/decision/rules.h"

namespace bulkhead::daemon {

// Whether the runtime or the kubelet made what the mount shows for this pod alone. `node` is the
// host's mount table. It goes by where the files live, since the pod's author chooses the mount point.
bool is_pods_own(const os::Mount &mount, const kubernetes::Pod &pod, const std::vector<os::Mount> &node,
                 const std::string &container_id = "");

// Whether the mount shows any part of a mount of the agent's that holds roots.
bool shows_shared_volume(const os::Mount &mount, const std::vector<os::Mount> &agents, const policy::Owners &owners);

class ContainerRules {
  public:
    ContainerRules(const policy::Filesystem &project, const std::vector<std::string> &own_points);

    [[nodiscard]] std::vector<std::string> paths() const; // where the rights may change

    // For a path on one of the pod's own mounts, or on another volume. It holds for that filesystem alone.
    [[nodiscard]] std::optional<policy::Rule> at(const std::string &path, bool is_own) const;

  private:
    policy::RuleSet on_own_, on_others_;
};

struct ContainerSources {
    Shared<config::Snapshot> active;
    policy::Filesystem project;
    kubernetes::Pod pod;
    kubernetes::Container container;
    bool is_waiting; // the process is still the runtime's
};

// Adds these rules to the container's grants, each located in the container's own mounts.
Result<NewScheduled> with_container_grants(NewScheduled container, maps::Locator *locator,
                                           const ContainerSources &sources);

} // namespace bulkhead::daemon
