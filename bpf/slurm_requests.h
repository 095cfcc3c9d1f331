// Keeps from Slurm the requests with which a workload would reach into its user's other jobs.
#pragma once

#include "maps.h"

// For a socket to Slurm, the size of its first message. slurmctld would read further ones, which no client sends.
MAP(request_sizes, SK_STORAGE, int, __u32, 0, BPF_F_NO_PREALLOC);

// A message starts with its size, its version, its flags and its type.
enum { SIZE_BYTES = 4, TYPE_OFFSET = 8, TYPE_BYTES = 2 };

static __always_inline bool is_slurm_port(__u16 port) {
    const struct bh_machine *known = this_machine();
    return known && (known->slurm_ports[port / 32] >> (port % 32) & 1);
}

// Slurm obeys these on any job of the same user, and asks no plugin. Each lets a workload run code or read in another
// project. The numbers are those of Slurm's msg_type.h, which keeps them between releases.
static __always_inline bool is_forbidden_request(__u16 type) {
    switch (type) {
    case 2051: // REQUEST_BATCH_SCRIPT
    case 2200: // REQUEST_CRONTAB
    case 2202: // REQUEST_UPDATE_CRONTAB
    case 3001: // REQUEST_UPDATE_JOB, which sets a job's directory and standard streams
    case 4023: // REQUEST_JOB_SBCAST_CRED, with which slurmd writes any file of the user's
    case 4029: // REQUEST_SBCAST_CRED_NO_JOB
    case 5039: // REQUEST_AUTH_TOKEN, for slurmrestd
    case 6007: // REQUEST_REATTACH_TASKS
    case 6014: // REQUEST_FILE_BCAST
        return true;
    default:
        return false;
    }
}

struct tcp_header {
    __u16 source, destination;
    __u32 sequence, acknowledged;
    __u8 words_and_reserved, flags;
};

static __always_inline __u32 transport_offset(const struct sk_buff *packet) {
    return READ(packet, transport_header) - READ(packet, network_header);
}

// Whether a segment to Slurm is part of a forbidden request, or hides what it is part of.
__global_subprog int may_be_forbidden_request(struct __sk_buff *context) {
    enum { SYN = 0x02, URG = 0x20 };
    const struct sk_buff *packet = (struct sk_buff *)as_address_fast(context);
    const __u32 start = transport_offset(packet);
    struct bpf_sock *common = context->sk;
    struct bpf_sock *socket = common ? bpf_sk_fullsock(common) : 0;
    const struct bpf_tcp_sock *tcp = socket ? bpf_tcp_sock(socket) : 0;
    struct tcp_header header = {};
    if (!tcp || bpf_skb_load_bytes(context, start, &header, sizeof(header))) {
        return true;
    }
    const __u32 payload = start + (header.words_and_reserved >> 4) * 4;
    const __u32 size = context->len - payload;
    if (!size || (header.flags & (SYN | URG))) {
        return size != 0; // Fast Open; or an urgent byte, which the receiver would leave out
    }
    const __u32 offset = bpf_ntohl(header.sequence) - (tcp->snd_una - tcp->bytes_acked + 1); // the SYN counts as a byte
    const struct skb_shared_info *pages = (struct skb_shared_info *)(READ(packet, head) + READ(packet, end));
    if (offset < TYPE_OFFSET + TYPE_BYTES && (READ(pages, flags) & SKBFL_ZEROCOPY_FRAG)) {
        return true; // the sender can still change those bytes
    }
    __u32 *message = bpf_sk_storage_get(&request_sizes, socket, 0, offset ? 0 : BPF_SK_STORAGE_GET_F_CREATE);
    if (offset < SIZE_BYTES && (offset || !message || bpf_skb_load_bytes(context, payload, message, SIZE_BYTES))) {
        return true;
    }
    if (message && (__u64)offset + size > (__u64)SIZE_BYTES + bpf_ntohl(*message)) {
        return true;
    }
    __u16 type = 0;
    return offset < TYPE_OFFSET + TYPE_BYTES && offset + size > TYPE_OFFSET &&
           (offset > TYPE_OFFSET || bpf_skb_load_bytes(context, payload + TYPE_OFFSET - offset, &type, sizeof(type)) ||
            is_forbidden_request(bpf_ntohs(type)));
}
