// A listening socket.
#pragma once

#include "base/fd.h"

#include <sys/socket.h>

namespace bulkhead::http {

struct Listener {
    os::Fd socket;
    std::string address; // with port 0 filled in
    bool is_local = false;

    // HOST:PORT, or a Unix socket's path with or without `unix:` before it.
    static Result<Listener> open(const std::string &address);
};

bool is_loopback(const sockaddr_storage &address);

} // namespace bulkhead::http
