#include "sandbox/network/namespace.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>

#include <cstring>
#include <linux/fib_rules.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/rtnetlink.h>

namespace bulkhead::sandbox {
namespace {

constexpr int loopback_index = 1;
enum RulePriority : uint32_t { kernel_rule, own_traffic_rule, holding_rule, local_rule };

template <typename T> std::string_view bytes_of(const T &value) {
    return {reinterpret_cast<const char *>(&value), sizeof(value)};
}

class RouteRequest {
  public:
    template <typename Body> RouteRequest(uint16_t type, uint16_t flags, const Body &body) {
        append(bytes_of(
            nlmsghdr{.nlmsg_type = type, .nlmsg_flags = static_cast<uint16_t>(flags | NLM_F_REQUEST | NLM_F_ACK)}));
        append(bytes_of(body));
    }

    RouteRequest &with(uint16_t type, std::string_view value) {
        append(bytes_of(rtattr{static_cast<uint16_t>(RTA_LENGTH(value.size())), type}));
        append(value);
        return *this;
    }

    Result<> send(const os::Fd &socket) {
        const auto size = static_cast<uint32_t>(bytes_.size());
        std::memcpy(bytes_.data(), &size, sizeof(size));
        struct {
            nlmsghdr header;
            nlmsgerr result;
        } reply{};
        const bool is_answered =
            write(socket.get(), bytes_.data(), size) > 0 && read(socket.get(), &reply, sizeof(reply)) > 0;
        const int code = is_answered ? -reply.result.error : errno;
        return code == 0 ? Result<>() : fail_with(code, "cannot set up the sandbox's network");
    }

  private:
    void append(std::string_view bytes) {
        bytes_ += bytes;
        bytes_.resize(NLMSG_ALIGN(bytes_.size()));
    }

    std::string bytes_;
};

os::Fd routing_socket() {
    return os::Fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
}

RouteRequest rule_request(uint16_t type, RulePriority priority, const fib_rule_hdr &rule) {
    return RouteRequest(type, type == RTM_NEWRULE ? NLM_F_CREATE : 0, rule).with(FRA_PRIORITY, bytes_of(priority));
}

Result<> route_everything(const os::Fd &socket, uint8_t family) {
    const IpAddress own = sandbox_address(family);
    const auto bits = static_cast<uint8_t>(8 * own.raw().size());
    TRY(RouteRequest(RTM_NEWADDR, NLM_F_CREATE, ifaddrmsg{family, bits, IFA_F_NODAD, RT_SCOPE_UNIVERSE, loopback_index})
            .with(IFA_LOCAL, own.raw())
            .send(socket));
    TRY(RouteRequest(RTM_NEWROUTE, NLM_F_CREATE,
                     rtmsg{.rtm_family = family,
                           .rtm_table = RT_TABLE_LOCAL,
                           .rtm_protocol = RTPROT_BOOT,
                           .rtm_scope = RT_SCOPE_HOST,
                           .rtm_type = RTN_LOCAL})
            .with(RTA_OIF, bytes_of(loopback_index))
            .with(RTA_PREFSRC, own.raw())
            .send(socket));
    // The kernel's own rule for the local table comes before all others, so it is moved behind ours.
    const fib_rule_hdr to_local{.family = family, .table = RT_TABLE_LOCAL, .action = FR_ACT_TO_TBL};
    TRY(rule_request(RTM_NEWRULE, local_rule, to_local).send(socket));
    TRY(rule_request(RTM_DELRULE, kernel_rule, to_local).send(socket));
    fib_rule_hdr from_own = to_local;
    from_own.src_len = bits;
    TRY(rule_request(RTM_NEWRULE, own_traffic_rule, from_own).with(FRA_SRC, own.raw()).send(socket));
    // A socket that is yet to choose its source has no port either, and so passes.
    return rule_request(RTM_NEWRULE, holding_rule, {.family = family, .dst_len = bits, .action = FR_ACT_BLACKHOLE})
        .with(FRA_DST, own.raw())
        .with(FRA_IP_PROTO, bytes_of(uint8_t{IPPROTO_TCP}))
        .with(FRA_SPORT_RANGE, bytes_of(fib_rule_port_range{1, UINT16_MAX - 1}))
        .with(FRA_FWMARK, bytes_of(0))
        .with(FRA_FWMASK, bytes_of(relay_mark))
        .send(socket);
}

// The first word of the address tells the sandbox's own from all that matter.
std::vector<sock_filter> tap_filter_for(int family, uint32_t source_at, uint32_t destination_at, uint32_t protocol_at,
                                        uint32_t header_size) {
    uint32_t own = 0;
    std::memcpy(&own, &sandbox_address(family).raw().front(), sizeof(own));
    constexpr uint32_t flags_at = 13;
    constexpr uint32_t syn = 0x02;
    constexpr uint32_t ack = 0x10;
    return {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, source_at),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ntohl(own), 0, 9),
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, destination_at),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ntohl(own), 7, 0),
            BPF_STMT(BPF_LD | BPF_B | BPF_ABS, protocol_at),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_UDP, 4, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_TCP, 0, 4),
            BPF_STMT(BPF_LD | BPF_B | BPF_ABS, header_size + flags_at),
            BPF_STMT(BPF_ALU | BPF_AND | BPF_K, syn | ack),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, syn, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, 128),
            BPF_STMT(BPF_RET | BPF_K, 0)};
}

} // namespace

IpAddress sandbox_address(int family) {
    return *IpAddress::parse(family == AF_INET ? "198.18.0.1" : "fd62:756c::1");
}

Result<std::vector<int>> enter_network_namespace() {
    if (unshare(CLONE_NEWNET) != 0) {
        return fail_errno("cannot make a network namespace");
    }
    const os::Fd socket = routing_socket();
    TRY(RouteRequest(RTM_NEWLINK, 0, ifinfomsg{.ifi_index = loopback_index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP})
            .send(socket));
    TRY(route_everything(socket, AF_INET));
    return route_everything(socket, AF_INET6) ? std::vector{AF_INET, AF_INET6} : std::vector{AF_INET};
}

void stop_holding_connections() {
    for (const uint8_t family : {AF_INET, AF_INET6}) {
        static_cast<void>(rule_request(RTM_DELRULE, holding_rule, {.family = family}).send(routing_socket()));
    }
}

Result<os::Fd> open_tap() {
    const std::vector<sock_filter> four = tap_filter_for(AF_INET, 12, 16, 9, 20);
    std::vector<sock_filter> program = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(SKF_AD_OFF + SKF_AD_PROTOCOL)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IP, 0, static_cast<uint8_t>(four.size()))};
    std::ranges::copy(four, std::back_inserter(program));
    std::ranges::copy(tap_filter_for(AF_INET6, 8, 24, 6, 40), std::back_inserter(program));
    const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
    const int yes = 1;
    const int room = 4 << 20; // for a burst of connections. The kernel may give less
    os::Fd tap(socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, htons(ETH_P_ALL)));
    if (!tap || setsockopt(tap.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) != 0 ||
        setsockopt(tap.get(), SOL_PACKET, PACKET_IGNORE_OUTGOING, &yes, sizeof(yes)) != 0 ||
        setsockopt(tap.get(), SOL_SOCKET, SO_RCVBUF, &room, sizeof(room)) != 0) {
        return fail_errno("cannot make a packet socket for the relay");
    }
    return tap;
}

} // namespace bulkhead::sandbox
