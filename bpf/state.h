// The pinned variables. They outlast an agent, and the old and the new programs share them while both are attached. A
// variable that can be recomputed does not belong here: mark it UNPINNED (maps.h).
#pragma once

#include "shared.h"

// The offsets are those of layout 2. The released programs keep their own caches in the gaps.
struct bh_state {
    __u64 unconfined_epoch; // grows when a binding changes, in steps above any cgroup id
    __u8 gap_1[8192];
    struct bh_self_test self_test;
    __u8 gap_2[520];
    __u64 losses[BH_LOSSES];
    __u64 cross_project_denials[BH_OPERATIONS]; // unlike `counters` it is never full, since alerts rest on it
    __u64 subject_epoch; // grows when any cgroup's subject changes, other than by a new generation
    __u8 gap_3[1552];
    __u64 agent_start_time;
    __u32 agent_pid;
    __u64 generation;     // the owners tree's id, or BH_AMENDED_OWNERS. The upper half counts the switches
    __u32 amended_owners; // the tree that BH_AMENDED_OWNERS stands for
    __u32 bound_levels;   // a bit for each cgroup level that ever had a binding
    __u32 has_partitions;
    __u32 last_node;
    __u64 last_filesystem;
    __u8 gap_4[344084];
    __u32 mounting_projects[BH_MAX_PROJECTS / 32]; // a bit for each project whose workloads have mounted
    // The agent writes these two with each generation, so they must reach every program that reads it.
    __u64 snapshot_initials[4]; // a bit for each byte that the name of a snapshot directory starts with
    __u8 name_filter[(1 << BH_FILTER_ORDER) / 8];
};

#ifdef __cplusplus
static_assert(__builtin_offsetof(bh_state, losses) == 8744 && __builtin_offsetof(bh_state, generation) == 10592);
static_assert(__builtin_offsetof(bh_state, mounting_projects) == 354708 && sizeof(bh_state) == 633272);
#endif
