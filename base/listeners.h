// The addresses and the listeners of this process's network namespace.
#pragma once

#include "base/address.h"
#include "base/result.h"

namespace bulkhead::os {

bool is_own_address(const IpAddress &address);

struct Listener {
    uint64_t cgroup = 0; // that its socket was made in
    uid_t user = 0;
};

// The TCP listener that would get a connection to that address of this machine, or else the UDP socket.
Result<std::optional<Listener>> find_listener(const SocketAddress &address);

} // namespace bulkhead::os
