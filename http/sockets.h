// Listening sockets, and what the kernel knows of the other end of a connection.
#pragma once

#include "base/fd.h"
#include "base/users.h"

#include <sys/socket.h>

namespace bulkhead::http {

struct Listener {
    os::Fd socket;
    std::string address; // with port 0 filled in
    bool is_local = false;

    // HOST:PORT, *:PORT for all addresses of both families, or a Unix socket's path with or without `unix:` before it.
    static Result<Listener> open(const std::string &address);
};

bool is_loopback(const sockaddr_storage &address);

struct Ends {
    sockaddr_storage own, peer;
};

Result<Ends> ends_of(int socket);
std::string numeric_host(const sockaddr_storage &address);

// As it was when it connected.
struct UnixPeer {
    pid_t pid;
    os::Credentials credentials;
};

Result<UnixPeer> unix_peer_of(int socket);

struct Maker {
    uid_t user;
    uint64_t cgroup; // 0 where the kernel keeps none
};

// The error's code is ENOENT if this network namespace has no such socket.
Result<Maker> maker_of_tcp_peer(const sockaddr_storage &own, const sockaddr_storage &peer);

// Whose quota the connection counts against: a local user's, or another machine's.
std::string client_id_of(int socket);
inline constexpr std::string_view root_client_id = "user 0";

} // namespace bulkhead::http
