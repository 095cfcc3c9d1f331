// The order in which the agent and its sidecar start. A new pod is guarded by the last agent's programs, so the sidecar
// can write the config folder only once the agent has exempted the pod, and the agent must then wait for that folder.
// Each leaves a file in a directory that lasts as long as the pod and the node's boot.
#pragma once

#include "base/result.h"

namespace bulkhead::kubernetes {

enum class Step { pod_is_exempt, folder_is_ready };

Result<> mark_step(const std::string &directory, Step step);
bool is_step_done(const std::string &directory, Step step);

} // namespace bulkhead::kubernetes
