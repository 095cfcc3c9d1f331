#include "gateway/caller.h"

#include "api/client.h"
#include "base/cgroups.h"
#include "http/listener.h"
#include "http/peers.h"

#include <array>

namespace bulkhead::gateway {
namespace {

// The socket's absence alone proves nothing: it may be deleted, or elsewhere.
bool is_unenforced() {
    return access(api::socket_path().c_str(), F_OK) != 0 && errno == ENOENT && !os::has_enforcement_mark();
}

Result<api::CallerInfo> find_workload(const api::CallerRequest &request) {
    return is_unenforced() ? api::CallerInfo() : api::ask(request);
}

Result<Caller> identify_peer(int socket) {
    const auto [own, peer] = TRY(http::ends_of(socket));
    if (own.ss_family == AF_UNIX) {
        const os::Credentials credentials = TRY(http::unix_peer_of(socket)).credentials;
        return Caller{.workload = TRY(find_workload({.socket = socket})), .user = LocalUser(credentials)};
    }
    const auto maker = http::maker_of_tcp_peer(own, peer);
    if (!maker) {
        return maker.error().code == ENOENT && !http::is_loopback(peer) ? Result<Caller>() : Failure(maker.error());
    }
    Caller caller{TRY(find_workload({.cgroup = maker->cgroup}))};
    caller.user.emplace(maker->user, caller.workload.is_confined ? std::optional(maker->cgroup) : std::nullopt);
    return caller;
}

} // namespace

Result<Caller> identify_caller(int socket, bool has_token) {
    if (has_token && is_unenforced()) {
        return Caller{.has_token = true};
    }
    Caller caller = TRY(identify_peer(socket));
    return has_token && !caller.workload.is_confined ? Caller{.has_token = true} : std::move(caller);
}

// It asks about a socket of its own, since an agent that answers may still not know this process for a gateway.
Result<> check_agent() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("cannot make a socket");
    }
    const std::array owned = {os::Fd(ends[0]), os::Fd(ends[1])};
    TRY(find_workload({.socket = owned[0].get()}));
    return {};
}

} // namespace bulkhead::gateway
