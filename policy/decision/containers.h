// In a container that a workload has made, a file has the rights that it has outside. bpf/bind_mounts.h is the kernel's
// form of this.
#pragma once

#include "policy/decision/decide.h"

namespace bulkhead::policy {

// The same question by the paths that the workload has outside. Where the node shows the file twice, the better path
// holds. None for a filesystem that the workload has made.
std::optional<Question> outside_container(const Node &node, const Subject &subject, const Mounts &container,
                                          const Question &question);

} // namespace bulkhead::policy
