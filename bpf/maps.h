// The state that the agent fills, and what the programs hand back.
#pragma once

#include "kernel.h"

#define MAP(name, kind, key_type, value_type, capacity, flags) \
    struct {                                                   \
        __uint(type, BPF_MAP_TYPE_##kind);                     \
        __type(key, key_type);                                 \
        __type(value, value_type);                             \
        __uint(max_entries, capacity);                         \
        __uint(map_flags, flags);                              \
    } name SEC(".maps")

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
// Thread to the name that it was last refused to create.
MAP(refused_names, LRU_HASH, __u64, __u64, 1024, 0);
MAP(counters, HASH, struct bh_counter_key, __u64, BH_MAX_COUNTERS, BPF_F_NO_PREALLOC);
MAP(handover, HASH, struct bh_piece_key, struct bh_piece, BH_MAX_PIECES, BPF_F_NO_PREALLOC);

// What a cgroup has put into the ring while that was half full.
struct ring_share {
    __u64 position; // of its last event
    __u64 bytes;
};
MAP(ring_shares, LRU_HASH, __u64, struct ring_share, 1024, 0);

// What holds in one directory for one cgroup; see cache.h.
struct cached {
    __u64 sequence; // odd while it is written
    __u64 epoch, cgroup, directory, mount, space;
    __u64 way; // see subtrees.h
    __u64 space_event;
    __u32 changes, answer;
    union {
        __u64 epoch_of_all; // in cache.h: what `epoch` would be with all moves
        __u64 checked_at;   // in subtrees.h: cache.h's `epoch`, when the way was last found the same
    };
    __u32 rules, counter; // only in cache.h. The second is the index in `moves` that `epoch` includes
};
// With one entry to a slot, two busy directories would often take turns in it.
struct cached_pair {
    struct cached first, second;
};
MAP(cache, PERCPU_ARRAY, __u32, struct cached_pair, 1 << BH_CACHE_ORDER, 0);
MAP(subtrees, PERCPU_ARRAY, __u32, struct cached_pair, 1 << BH_SUBTREE_ORDER, 0);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, BH_RING_SIZE);
} events SEC(".maps");

// Storing into a map of maps waits for every running program: the agent's grace period.
MAP(grace_token, ARRAY, __u32, __u32, 1, 0);
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __type(key, __u32);
    __uint(max_entries, 1);
    __array(values, typeof(grace_token));
} grace SEC(".maps");

const volatile __u64 instance; // tells these programs from those of the previous agent, which share the globals
const volatile __u32 setattr_has_idmap;
const volatile __u32 can_cache; // the kernel shows every event that outdates the cache
const volatile __u8 operation_of_syscall[BH_SYSCALLS];

__u32 is_standing_by; // an earlier layout's programs enforce, while its state is carried over
__u64 generation;     // the id of the owners, or BH_AMENDED_OWNERS. The upper half counts the switches
__u32 amended_owners; // the id that the latter stands for
__u32 bound_levels;   // a bit for each cgroup level that ever had a binding
__u32 has_partitions;
__u32 last_node;
__u32 agent_pid;
__u64 agent_start_time;
__u64 last_filesystem;
__u64 cache_epoch;                      // grows when a binding changes
__u64 moves[(1 << BH_CLASS_ORDER) + 1]; // of the directories that each class watches, and last of all directories
__u64 watchers[1 << BH_WATCH_ORDER];    // a bit for each class; see answers.h
__u64 binding_epoch;                    // grows in steps above any cgroup id
__u64 free_cgroups[BH_FREE_CGROUPS];    // the id of one that no rule applies to, plus binding_epoch
__u32 directory_changes[1 << BH_CHANGE_ORDER]; // see answers.h
struct bh_overflow overflow[2];
__u32 overflow_half; // the one that is being filled
struct bh_self_test self_test;
__u64 losses[BH_LOSSES];
// Preallocated, unlike `counters`, so that the count that alerts rest on cannot be lost.
__u64 cross_project_denials[BH_OPERATIONS];
__u32 mounting_projects[BH_MAX_PROJECTS / 32]; // a bit, by the id, for each whose workloads have mounted since the boot
__u64 snapshot_initials[4];                    // a bit for each byte that the name of a snapshot directory starts with
__u8 name_filter[(1 << BH_FILTER_ORDER) / 8];
