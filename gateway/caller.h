// Who is at the other end of a connection, and whether it may be a web page.
#pragma once

#include "api/protocol.h"
#include "gateway/unix_rights.h"
#include "http/server.h"

namespace bulkhead::gateway {

// Guards against DNS rebinding: a web page whose name resolves to loopback would be served as its browser's user.
// Whether Host is localhost, a loopback address, the address that was connected to, or a host in `listen_addresses`.
// A browser always sends Host and cannot reach a Unix socket, so a request with none, or over one, passes.
bool has_own_host(const http::Request &request, const std::vector<std::string> &listen_addresses);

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
