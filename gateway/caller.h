// Who is at the other end of a connection.
#pragma once

#include "agent/control/protocol.h"

namespace bulkhead::gateway {

// By the cgroup that its socket was made in. A caller on another machine, or on a node where nothing enforces, is not
// confined. While the agent is down its programs may still confine the caller, so that is an error.
Result<control::CallerInfo> identify_caller(int socket);

Result<> check_agent(); // whether a local caller could be identified

} // namespace bulkhead::gateway
