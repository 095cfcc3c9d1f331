// Guards against DNS rebinding: a web page whose name resolves to loopback would be served as its browser's user.
#pragma once

#include "http/server.h"

namespace bulkhead::gateway {

// Whether Host is localhost, a loopback address, the address that was connected to, or a host in `listen_addresses`.
// A browser always sends Host and cannot reach a Unix socket, so a request with none, or over one, passes.
bool has_own_host(const http::Request &request, const std::vector<std::string> &listen_addresses);

} // namespace bulkhead::gateway
