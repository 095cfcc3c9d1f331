// Runs beside an agent or a gateway, so that no wait for the API server is theirs.
#pragma once

#include "cluster/api_server.h"

namespace bulkhead::cluster {

struct SidecarOptions {
    std::string base, folder;        // the chart's files, and the folder to keep. Both empty if there are no resources
    std::string state_directory;     // the agent's. Empty beside a gateway
    std::string shared_directory;    // with the agent, as in plugins/kubernetes/start_order.h
    std::string release, name_space; // of the chart
    std::string node, pod, pod_uid;
    std::string gate_directory, boot_guard; // as the agent has them
};

// Makes a folder with which its reader can start. It waits for the API server only if the folder is new.
Result<> prepare_folder(const Account &account, const SidecarOptions &options, const Notice &notice);

// Follows the accepted projects. Beside an agent it first prepares the folder, and also reports, and sends Events. It
// ends the process on SIGTERM, which every thread must have blocked.
Result<> follow_cluster(const Account &account, const SidecarOptions &options, const Notice &notice);

} // namespace bulkhead::cluster
