#include "gateway/caller.h"

#include "api/client.h"
#include "base/cgroups.h"
#include "http/sockets.h"

#include <algorithm>
#include <arpa/inet.h>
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

// In lower case, without brackets, and without the port, which a tunnel may change.
std::string host_in(std::string_view authority) {
    if (const size_t end = authority.find_last_not_of("0123456789"); end < authority.size() && authority[end] == ':') {
        authority = authority.substr(0, end);
    }
    const bool has_brackets = authority.starts_with('[') && authority.ends_with(']');
    std::string host(has_brackets ? authority.substr(1, authority.size() - 2) : authority);
    std::ranges::transform(host, host.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return host;
}

bool is_loopback(const std::string &host) {
    in_addr address{};
    return host == "localhost" || host == "::1" ||
           (inet_pton(AF_INET, host.c_str(), &address) == 1 && host.starts_with("127."));
}

} // namespace

bool has_own_host(const http::Request &request, const std::vector<std::string> &listen_addresses) {
    const auto [first, last] = request.headers.equal_range("host");
    return std::all_of(first, last, [&](const auto &header) {
        const std::string host = host_in(header.second);
        if (is_loopback(host) || std::ranges::count(listen_addresses, host, host_in) != 0) {
            return true;
        }
        const auto ends = http::ends_of(request.socket);
        return ends && (ends->own.ss_family == AF_UNIX || host == http::numeric_host(ends->own));
    });
}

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
