// Who is at the other end of a connection: by the cgroup that its socket was made in.
#pragma once

#include "agent/control/protocol.h"

namespace bulkhead::gateway {

// A caller on another machine, or on a node that never had an agent, is not confined. While the agent
// is down its programs may still confine the caller, so that is an error.
Result<control::CallerInfo> identify_caller(int socket);

} // namespace bulkhead::gateway
