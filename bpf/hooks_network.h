// The network's hooks. Most are attached to the root cgroup: the LSM hooks see neither Fast Open's address nor a
// packet's route, and cannot look a listener up.
#pragma once

#include "destinations.h"
#include "listeners.h"
#include "slurm_requests.h"
#include "verdict.h"

enum { DROP, PASS };

// The verifier does not know that a global subprogram returns only 0 or 1, as the compiler does.
static __always_inline int drop_if(bool is_refused) {
    __u32 result = is_refused ? DROP : PASS;
    barrier_var(result);
    return (int)(result & 1);
}

// The address of the socket that would get the connection, or 0.
static __always_inline __u64 find_listener(struct bpf_sock_addr *context, const struct bh_endpoint *to) {
    struct bpf_sock_tuple tuple = {};
    const __u32 size = is_ipv4(&to->address) ? sizeof(tuple.ipv4) : sizeof(tuple.ipv6);
    if (is_ipv4(&to->address)) { // the kernel takes the unspecified address for the loopback's
        tuple.ipv4.daddr = to->address.words[3] ?: bpf_htonl(0x7f000001);
        tuple.ipv4.dport = bpf_htons(to->port);
    } else {
        __builtin_memcpy(tuple.ipv6.daddr, &to->address, sizeof(to->address));
        tuple.ipv6.daddr[3] |= (tuple.ipv6.daddr[0] | tuple.ipv6.daddr[3]) ? 0 : bpf_htonl(1);
        tuple.ipv6.dport = bpf_htons(to->port);
    }
    struct bpf_sock *found = to->protocol == IPPROTO_TCP
                                 ? bpf_sk_lookup_tcp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0)
                                 : bpf_sk_lookup_udp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0);
    if (!found) {
        return 0;
    }
    const __u64 address = as_address_fast(found);
    bpf_sk_release(found); // the kernel frees a listener only after a grace period
    return address;
}

// A datagram's destination is left to on_egress(), since programs connect a UDP socket just to learn their own address.
static __always_inline int check_address(struct bpf_sock_addr *context, union bh_address address) {
    const __u32 protocol = context->protocol;
    struct connection connection = {.to = {address, bpf_ntohs(context->user_port), protocol},
                                    .socket = (struct sock *)as_address_fast(context->sk)};
    if ((protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) || !identify_sender(&connection)) {
        return PASS;
    }
    connection.source_port = context->sk->src_port;
    const __u64 listener = find_listener(context, &connection.to);
    if (listener && is_foreign_listener(&connection, listener) && is_local(&connection)) {
        if (!refuse_connection(&connection, BH_CROSS_PROJECT)) {
            return PASS;
        }
        bpf_set_retval(-ECONNREFUSED);
        return DROP;
    }
    connection.request.verdict.info.owner = 0;
    const bool is_refused = protocol == IPPROTO_TCP && !is_loopback(&address) &&
                            is_limited(&connection.request.subject) && is_unlisted(&connection) &&
                            !is_local(&connection);
    return drop_if(is_refused && refuse_connection(&connection, BH_UNLISTED_ADDRESS)); // gives EPERM
}

static __always_inline union bh_address ipv6_address_in(const struct bpf_sock_addr *context) {
    const volatile __u32 *words = context->user_ip6;
    return (union bh_address){.words = {words[0], words[1], words[2], words[3]}};
}

SEC("cgroup/connect4")
int on_connect4(struct bpf_sock_addr *context) {
    return check_address(context, mapped(context->user_ip4));
}

SEC("cgroup/connect6")
int on_connect6(struct bpf_sock_addr *context) {
    return check_address(context, ipv6_address_in(context));
}

SEC("cgroup/sendmsg4")
int on_sendmsg4(struct bpf_sock_addr *context) {
    return check_address(context, mapped(context->user_ip4));
}

SEC("cgroup/sendmsg6")
int on_sendmsg6(struct bpf_sock_addr *context) {
    return check_address(context, ipv6_address_in(context));
}

struct ip_header {
    union {
        struct {
            __u8 version_and_words, unread_1[8], protocol, unread_2[6];
            __u32 destination;
        } v4;
        struct {
            __u8 unread_1[6], protocol, unread_2[17];
            union bh_address destination;
        } v6;
    };
};

static __always_inline bool is_ipv4_header(const struct ip_header *header) {
    return header->v4.version_and_words >> 4 == 4;
}

// For a TCP segment. With a source route it goes to a host of the sender's choice, whatever its socket is connected to.
static __always_inline bool may_have_source_route(const struct ip_header *header) {
    return is_ipv4_header(header) ? header->v4.version_and_words != 0x45 : header->v6.protocol != IPPROTO_TCP;
}

// Takes a packet whose headers lie in one piece, as those that the kernel has built do.
static __always_inline struct bh_endpoint destination_of(const struct sk_buff *packet, __u32 protocol) {
    const unsigned char *head = READ(packet, head);
    struct ip_header header;
    bpf_probe_read_kernel(&header, sizeof(header), head + READ(packet, network_header));
    __u16 port = 0;
    if (protocol == (is_ipv4_header(&header) ? header.v4.protocol : header.v6.protocol) &&
        (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP)) {
        bpf_probe_read_kernel(&port, sizeof(port), head + READ(packet, transport_header) + sizeof(port));
    }
    return (struct bh_endpoint){is_ipv4_header(&header) ? mapped(header.v4.destination) : header.v6.destination,
                                bpf_ntohs(port), protocol};
}

// Marks a packet that stays on the node, and holds one that leaves it to network.allow. A plain TCP segment's
// destination was checked at its connect, before any NAT.
__global_subprog int check_packet(struct __sk_buff *context, __u64 socket, __u32 protocol, __u32 is_plain) {
    const struct sk_buff *packet = (struct sk_buff *)as_address_fast(context);
    struct connection connection = {.socket = (struct sock *)socket};
    const bool stays = context->ifindex == LOOPBACK_IFINDEX;
    if (!identify_sender(&connection)) {
        context->priority = stays && is_mark(context->priority) ? 0 : context->priority;
        return PASS;
    }
    if (stays) {
        context->priority = mark_of(&connection);
        return PASS;
    }
    if ((protocol == IPPROTO_TCP && is_plain) || !is_limited(&connection.request.subject)) {
        return PASS;
    }
    connection.to = destination_of(packet, protocol);
    return is_unlisted(&connection) && refuse_connection(&connection, BH_UNLISTED_ADDRESS) ? DROP : PASS;
}

SEC("fentry/dev_loopback_xmit")
int before_dev_loopback_xmit(const __u64 *arguments) {
    struct connection connection = {.socket = (struct sock *)as_address_fast(ARGUMENT(void *, 1))};
    const __u64 data = (__u64)READ(ARGUMENT(struct sk_buff *, 2), head);
    const __u32 mark = connection.socket && identify_sender(&connection) ? mark_of(&connection) : 0;
    bpf_map_update_elem(&marks_of_copies, &data, &mark, BPF_ANY);
    return 0;
}

// The kernel sends the segment again and again, also once its sender and that one's cgroup are gone.
__global_subprog int refuse_slurm_request(struct __sk_buff *context, __u64 address) {
    struct sock *socket = (struct sock *)address;
    struct connection connection = {.to = destination_of((struct sk_buff *)as_address_fast(context), IPPROTO_TCP),
                                    .socket = socket};
    if (is_removed(READ(socket, sk_cgrp_data.cgroup))) {
        return true;
    }
    if (!identify_sender(&connection) || connection.request.subject.kind == BH_KIND_LOGIN) {
        return false;
    }
    return is_senders_turn(&connection) ? refuse_connection(&connection, BH_SLURM_REQUEST)
                                        : connection.request.subject.mode != BH_ENFORCE_NONE;
}

SEC("cgroup_skb/egress")
int on_egress(struct __sk_buff *context) {
    struct bpf_sock *common = context->sk;
    struct bpf_sock *socket = common ? bpf_sk_fullsock(common) : 0;
    if (!socket) {
        return PASS; // a listener's SYN-ACK
    }
    const struct ip_header *header = (void *)(long)context->data;
    const bool is_plain =
        (void *)(&header->v4 + 1) <= (void *)(long)context->data_end && !may_have_source_route(header);
    const bool is_stream = socket->protocol == IPPROTO_TCP && socket->type == SOCK_STREAM;
    if (is_stream && is_slurm_port(bpf_ntohs(socket->dst_port)) && may_be_forbidden_request(context) &&
        refuse_slurm_request(context, as_address_fast(socket))) {
        return DROP;
    }
    if (is_stream && is_plain && socket->state != BPF_TCP_SYN_SENT) {
        return PASS;
    }
    const __u32 protocol = socket->type == SOCK_RAW ? 0 : socket->protocol;
    return drop_if(check_packet(context, as_address_fast(socket), protocol, is_plain) == DROP);
}

// A copy whose mark is lost counts as a guarded workload's.
static __always_inline __u32 mark_of_copy(const struct sk_buff *packet) {
    const __u64 data = (__u64)READ(packet, head);
    const __u32 *mark = bpf_map_lookup_elem(&marks_of_copies, &data);
    return mark ? *mark : (__u32)MARK_OF_WORKLOAD << MARK_KIND_SHIFT;
}

__global_subprog int refuse_marked_packet(struct __sk_buff *context) {
    const struct sk_buff *packet = (struct sk_buff *)as_address_fast(context);
    const __u32 mark = context->pkt_type == PACKET_LOOPBACK ? mark_of_copy(packet) : context->priority;
    struct bpf_sock *common = context->sk;
    struct bpf_sock *listener = common ? bpf_sk_fullsock(common) : 0;
    if (!listener || !is_mark(mark)) {
        return false;
    }
    struct connection connection = {.to = {.port = listener->src_port, .protocol = listener->protocol}};
    read_mark(&connection, mark);
    if (connection.to.protocol != IPPROTO_TCP) {
        bpf_skb_load_bytes(context, transport_offset(packet), &connection.source_port, sizeof(connection.source_port));
        connection.source_port = bpf_ntohs(connection.source_port);
    }
    // In audit mode the sender's hook has logged it.
    if (!is_foreign_listener(&connection, as_address_fast(listener)) ||
        connection.request.subject.mode == BH_ENFORCE_NONE) {
        return false;
    }
    connection.to.address = destination_of(packet, 0).address;
    return refuse_connection(&connection, BH_CROSS_PROJECT);
}

SEC("cgroup_skb/ingress")
int on_ingress(struct __sk_buff *context) {
    return drop_if((is_mark(context->priority) || context->pkt_type == PACKET_LOOPBACK) &&
                   refuse_marked_packet(context));
}

// Other families, such as packet sockets and vsock, would go past on_egress().
SEC("lsm/socket_create")
int on_socket_create(const __u64 *arguments) {
    const int family = (int)arguments[0];
    if (family == AF_UNIX || family == AF_INET || family == AF_INET6 || family == AF_NETLINK || family == AF_ALG ||
        (int)arguments[3]) { // the kernel's own
        return 0;
    }
    struct task_struct *task = current_task();
    struct request request = {.cgroup = cgroup_of(task), .operation = BH_OP_CONNECT};
    identify_process(&request, 0);
    if (!is_confined(&request.subject) || !is_limited(&request.subject) ||
        (family == AF_PACKET && is_own_network(&request.subject, READ(task, nsproxy, net_ns)))) {
        return 0;
    }
    request.flags = request.subject.mode == BH_ENFORCE_ALL ? 0 : CHECKS_ALL_RULES;
    log_denial(&request, BH_UNLISTED_ADDRESS);
    return is_audited(&request) ? 0 : -EPERM;
}
