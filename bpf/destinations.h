// Where a project's workloads may connect outside their node, by its network.allow.
#pragma once

#include "bind_mounts.h"
#include "rules.h"
#include "sockets.h"

enum { ADDRESS_BITS = 128, IPV4_PREFIX_BITS = 96 };

// Whether the subject's project has network.allow. A broken subject may have had one.
static __always_inline bool is_limited(const struct bh_subject *subject) {
    const struct bh_network_key key = {.tree = subject->sets[PROJECT_SET], .kind = BH_PREFIX_LENGTH};
    return subject->kind == BH_KIND_BROKEN || (key.tree && network_edge_at(&key));
}

// A network namespace of the workload's own making leads nowhere, but through its sockets outside.
static __always_inline bool is_own_network(const struct bh_subject *subject, struct net *net) {
    return is_nested_user_ns(subject, READ(net, user_ns, level));
}

struct range_search {
    struct bh_endpoint to;
    __u32 tree, is_found;
};

static __always_inline bool has_range(__u32 tree, const struct bh_endpoint *to, __u32 bits) {
    struct bh_network_key key = {.tree = tree, .kind = BH_RANGE, .bits = bits};
    for (__u32 word = 0; word < 4; word++) {
        const __u32 kept = bits > word * 32 ? min_u32(bits - word * 32, 32) : 0;
        key.address.words[word] = to->address.words[word] & bpf_htonl((__u32)(~0ULL << (32 - kept)));
    }
    if (network_edge_at(&key)) {
        return true;
    }
    key.port = to->port;
    return network_edge_at(&key);
}

static long try_prefix_length(__u32 index, struct range_search *search) {
    const struct bh_network_key key = {.tree = search->tree, .kind = BH_PREFIX_LENGTH, .port = index};
    const struct bh_edge *length = network_edge_at(&key);
    if (!length) {
        return LOOP_END;
    }
    // A short IPv6 prefix holds no IPv4 address.
    const __u32 bits = length->value;
    search->is_found =
        (bits >= IPV4_PREFIX_BITS || !is_ipv4(&search->to.address)) && has_range(search->tree, &search->to, bits);
    return search->is_found ? LOOP_END : LOOP_AGAIN;
}

// Whether network.allow refuses a destination that is not known to be local. A job's grants have its nodes.
__global_subprog int is_unlisted(const struct connection *connection) {
    if (!connection) {
        return true;
    }
    const struct bh_subject *subject = &connection->request.subject;
    struct range_search search = {{connection->to.address, connection->to.port}, subject->sets[PROJECT_SET]};
    hide_from_verifier(search);
    bpf_loop(ADDRESS_BITS + 1, try_prefix_length, &search, 0);
    if (search.is_found || bpf_map_lookup_elem(&services, &search.to) ||
        ((subject->flags & BH_GRANTS) && has_range(subject->sets[GRANTS_SET], &search.to, ADDRESS_BITS))) {
        return false;
    }
    struct sock *socket = connection->socket;
    return !is_own_network(subject, READ(socket, __sk_common.skc_net.net));
}
