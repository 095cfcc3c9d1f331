// Who is at the other end of a connection.
#pragma once

#include "api/protocol.h"
#include "gateway/local_user.h"

namespace bulkhead::gateway {

struct Caller {
    api::CallerInfo workload;
    bool has_token = false;        // which counts only for a caller that is not confined
    std::optional<LocalUser> user; // none for a caller with the token, or on another machine
};

// By the user and the cgroup that its socket was made in. A caller on another machine, or on a node where nothing
// enforces, is not confined. While the agent is down its programs may still confine the caller, so that is an error.
Result<Caller> identify_caller(int socket, bool has_token);

Result<> check_agent(); // whether a local caller could be identified

} // namespace bulkhead::gateway
