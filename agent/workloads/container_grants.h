// Anchors a container's rules in its own mounts.
#pragma once

#include "agent/workloads/scheduled.h"
#include "plugins/kubernetes/pod.h"
#include "policy/decision/owners.h"

namespace bulkhead::daemon {

struct ContainerSources {
    Shared<config::Snapshot> active;
    policy::Filesystem project;
    kubernetes::Pod pod;
    kubernetes::Container container;
    bool is_waiting; // the process is still the runtime's
};

Result<NewScheduled> with_container_grants(NewScheduled container, maps::Locator *locator,
                                           const ContainerSources &sources);

} // namespace bulkhead::daemon
