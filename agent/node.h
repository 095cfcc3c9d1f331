// The parts of a running agent.
#pragma once

#include "agent/kubernetes/pods.h"
#include "agent/projects/configuration.h"
#include "agent/recorder.h"
#include "agent/requests/launch_log.h"

namespace bulkhead::kernel {
class Pins;
}

namespace bulkhead::daemon {

struct Node {
    const Options &options;
    const policy::Settings &started_with;
    const kernel::Pins &pins;
    const kernel::Programs &programs;
    const os::Cgroups &cgroups;
    const audit::Labels &labels;
    Projects &projects;
    Sandboxes &sandboxes;
    Workloads &workloads;
    Configuration &configuration;
    Pods &pods;
    Recorder &recorder;
    LaunchLog launch_log;
    std::string metrics_address;
    bool is_detached = false;
};

} // namespace bulkhead::daemon
