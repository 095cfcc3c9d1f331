#include "http/listener.h"

#include "base/text.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include <memory>

namespace bulkhead::http {
namespace {

Result<Listener> open_unix(const std::string &path) {
    const sockaddr_un place = TRY(os::socket_address(path));
    const auto *address = reinterpret_cast<const sockaddr *>(&place);
    Listener listener{os::Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)), "unix:" + path, true};
    const os::Fd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (struct stat status{}; lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) &&
                              connect(probe.get(), address, sizeof(place)) != 0 && errno == ECONNREFUSED) {
        unlink(path.c_str()); // a dead server's
    }
    if (bind(listener.socket.get(), address, sizeof(place)) != 0 || chmod(path.c_str(), 0666) != 0) {
        return fail_errno("cannot listen at {}", quote(path));
    }
    return listener;
}

Result<Listener> open_tcp(const std::string &address) {
    const size_t colon = address.rfind(':');
    std::string host = address.substr(0, colon);
    std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
    const std::string port = address.substr(colon + 1);
    const addrinfo hints{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo *found = nullptr;
    if (colon == std::string::npos || port.empty() || strtoul(port.c_str(), nullptr, 10) > UINT16_MAX ||
        getaddrinfo(host.empty() ? "0.0.0.0" : host.c_str(), port.c_str(), &hints, &found) != 0) {
        return fail("{} is neither like 127.0.0.1:9465 nor like unix:/run/gateway.sock", quote(address));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo *)> owner(found, freeaddrinfo);
    os::Fd fd(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int on = 1;
    setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    setsockopt(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
    sockaddr_storage bound{};
    socklen_t size = sizeof(bound);
    if (bind(fd.get(), found->ai_addr, found->ai_addrlen) != 0 ||
        getsockname(fd.get(), reinterpret_cast<sockaddr *>(&bound), &size) != 0) {
        return fail_errno("cannot listen at {}", quote(address));
    }
    return Listener{
        std::move(fd),
        fmt::format("{}:{}", address.substr(0, colon), ntohs(reinterpret_cast<sockaddr_in &>(bound).sin_port)),
        is_loopback(bound)};
}

} // namespace

bool is_loopback(const sockaddr_storage &address) {
    if (address.ss_family == AF_INET6) {
        return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6 &>(address).sin6_addr);
    }
    return ntohl(reinterpret_cast<const sockaddr_in &>(address).sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

Result<Listener> Listener::open(const std::string &address) {
    const std::string path = address.starts_with("unix:") ? address.substr(5) : address;
    Listener listener = TRY(path != address || path.starts_with('/') ? open_unix(path) : open_tcp(address));
    if (listen(listener.socket.get(), SOMAXCONN) != 0) {
        return fail_errno("cannot listen at {}", quote(address));
    }
    return listener;
}

} // namespace bulkhead::http
