#include "base/listeners.h"

#include "base/fd.h"

#include <ifaddrs.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

namespace bulkhead::os {
namespace {

// Without NLM_F_DUMP the kernel looks the socket up as it would for a packet.
Result<std::optional<Listener>> ask_for_listener(const Fd &netlink, const SocketAddress &address, uint8_t protocol) {
    struct {
        nlmsghdr header;
        inet_diag_req_v2 body;
    } request{{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
              {.sdiag_family = static_cast<uint8_t>(address.ip.family()),
               .sdiag_protocol = protocol,
               .id = {.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    inet_diag_sockid &id = request.body.id;
    const bool is_tcp = protocol == IPPROTO_TCP; // for UDP the kernel has the two ends the other way around
    (is_tcp ? id.idiag_sport : id.idiag_dport) = htons(address.port);
    address.ip.raw().copy(reinterpret_cast<char *>(is_tcp ? id.idiag_src : id.idiag_dst), sizeof(id.idiag_src));
    alignas(nlmsghdr) std::array<char, 4096> reply{};
    if (send(netlink.get(), &request, sizeof(request), 0) < 0 ||
        recv(netlink.get(), reply.data(), reply.size(), 0) < 0) {
        return fail_errno("cannot ask the kernel for a listener");
    }
    auto *header = reinterpret_cast<nlmsghdr *>(reply.data());
    if (header->nlmsg_type != SOCK_DIAG_BY_FAMILY) {
        return std::optional<Listener>();
    }
    auto *found = static_cast<inet_diag_msg *>(NLMSG_DATA(header));
    Listener listener{.user = found->idiag_uid};
    auto left = static_cast<ssize_t>(std::min<size_t>(header->nlmsg_len, reply.size()) - NLMSG_LENGTH(sizeof(*found)));
    for (auto *attribute = reinterpret_cast<rtattr *>(found + 1); RTA_OK(attribute, left);
         attribute = RTA_NEXT(attribute, left)) {
        if (attribute->rta_type == INET_DIAG_CGROUP_ID) {
            std::memcpy(&listener.cgroup, RTA_DATA(attribute), sizeof(listener.cgroup));
        }
    }
    return std::optional(listener);
}

bool is_unspecified(const IpAddress &address) {
    return address.raw().find_first_not_of('\0') == std::string_view::npos;
}

} // namespace

bool is_own_address(const IpAddress &address) {
    bool is_own = is_unspecified(address) || (address.is_v4() && address.raw().front() == 127) ||
                  address == loopback_address(AF_INET6);
    ifaddrs *list = nullptr;
    getifaddrs(&list);
    for (const ifaddrs *each = list; each != nullptr; each = each->ifa_next) {
        const int family = each->ifa_addr != nullptr ? each->ifa_addr->sa_family : AF_UNSPEC;
        is_own |= (family == AF_INET || family == AF_INET6) && SocketAddress::from(*each->ifa_addr).ip == address;
    }
    freeifaddrs(list);
    return is_own;
}

Result<std::optional<Listener>> find_listener(const SocketAddress &address) {
    const Fd netlink(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
    const SocketAddress meant{is_unspecified(address.ip) ? loopback_address(address.ip.family()) : address.ip,
                              address.port};
    auto listener = TRY(ask_for_listener(netlink, meant, IPPROTO_TCP));
    return listener ? listener : ask_for_listener(netlink, meant, IPPROTO_UDP);
}

} // namespace bulkhead::os
