// Who may ask the agent for what, and the answers.
#pragma once

#include "agent/control/protocol.h"
#include "agent/daemon/launch_log.h"
#include "agent/daemon/projects.h"
#include "agent/daemon/sandboxes.h"
#include "agent/daemon/server.h"

namespace bulkhead::kernel {
class Pins;
}

namespace bulkhead::daemon {

struct Node {
    const kernel::Pins &pins;
    const kernel::Programs &programs;
    const os::Cgroups &cgroups;
    const audit::Labels &labels;
    Projects &projects;
    Sandboxes &sandboxes;
    LaunchLog launch_log;
    std::string metrics_address;
    std::string anchor_error; // why the rules may not match the filesystems as they are now
    bool is_detached = false;
};

Result<control::Reply> answer(Node &node, const Caller &caller, const control::Request &request);

} // namespace bulkhead::daemon
