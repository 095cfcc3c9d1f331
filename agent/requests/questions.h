// The answers that change nothing.
#pragma once

#include "agent/control/protocol.h"
#include "agent/kernel/bindings.h"
#include "agent/node.h"

namespace bulkhead::daemon {

// The cgroup whose labels hold for the process, or 0.
Result<uint64_t> holder_of(const Node &node, pid_t pid);

// Why some rule may not be enforced.
std::vector<std::string> problems_of(const Node &node);

control::Status brief_status_of(const Node &node);
control::Status status_of(const Node &node, bool is_for_root);
Result<control::DenialPage> own_denials(const Node &node, const Caller &caller, const kernel::Peer &peer,
                                        int64_t after);
Result<control::CallerInfo> describe_cgroup(const Node &node, uint64_t id);
Result<policy::Explanation> explain(const Node &node, const control::WhyRequest &request);

} // namespace bulkhead::daemon
