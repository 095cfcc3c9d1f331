// The maps and variables. Those that hold what cannot be worked out again are pinned, and the next agent adopts them.
// All others belong to the programs and are made anew with them, so their types can change freely.
#pragma once

#include "kernel.h"
#include "state.h"

#define MAP(name, kind, key_type, value_type, capacity, flags) \
    struct {                                                   \
        __uint(type, BPF_MAP_TYPE_##kind);                     \
        __type(key, key_type);                                 \
        __type(value, value_type);                             \
        __uint(max_entries, capacity);                         \
        __uint(map_flags, flags);                              \
    } name SEC(".maps")

// Marks a variable as the programs' own. One without it would lie beside `state`, and be pinned.
#define UNPINNED SEC(".data")

// Pinned.

struct bh_state state;

// Keyed by cgroup id. Values change in place: a lookup can miss while an element is replaced.
MAP(bindings, HASH, __u64, struct bh_binding, BH_MAX_BINDINGS, 0);
MAP(patterns, HASH, struct bh_pattern_key, struct bh_pattern, 2 * BH_MAX_PATTERNS, BPF_F_NO_PREALLOC);
// A hash map pays for its buckets up front, so the agent starts with a small one and replaces it.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __type(key, __u32);
    __uint(max_entries, 1);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_HASH);
            __uint(key_size, sizeof(struct bh_edge_key));
            __uint(value_size, sizeof(struct bh_edge));
            __uint(max_entries, 1);
            __uint(map_flags, BPF_F_NO_PREALLOC);
        });
} edges SEC(".maps");
// Device number to serial number. An entry dies with its superblock, as device numbers are reused.
MAP(filesystems, HASH, __u32, __u64, BH_MAX_FILESYSTEMS, 0);
// Device and inode number of a pseudo-terminal, to who made it.
MAP(terminals, LRU_HASH, __u64, struct bh_subject, BH_MAX_TERMINALS, 0);
MAP(counters, HASH, struct bh_counter_key, __u64, BH_MAX_COUNTERS, BPF_F_NO_PREALLOC);
MAP(handover, HASH, struct bh_piece_key, struct bh_piece, BH_MAX_PIECES, BPF_F_NO_PREALLOC);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, BH_RING_SIZE);
} events SEC(".maps");

// The programs' own. Most others are declared beside their use.

// Storing into a map of maps waits for every running program: the agent's grace period.
MAP(grace_token, ARRAY, __u32, __u32, 1, 0);
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __type(key, __u32);
    __uint(max_entries, 1);
    __array(values, typeof(grace_token));
} grace SEC(".maps");

const volatile __u64 instance; // random. It tells these programs from those of another agent
