// In a container that a workload has made, a file has the rights that it has outside. bpf/bind_mounts.h is the kernel's
// form of this.
#pragma once

#include "policy/decision/decide.h"

namespace bulkhead::policy {

// Translates a question from a container that the workload made to the paths that the workload has outside, since a
// file has the same rights in both (as in bpf/bind_mounts.h). If the node shows the file twice, the more permissive
// path wins. None for a filesystem that the workload has made.
std::optional<Question> outside_container(const Node &node, const Subject &subject, const Mounts &container,
                                          const Question &question);

} // namespace bulkhead::policy
