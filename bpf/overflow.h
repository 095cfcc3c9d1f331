// Remembers the cgroups that match a pattern while `bindings` is full, until the agent can bind them. A cgroup that
// matches a project is denied everything meanwhile. Each agent refills the map before its programs take over.
#pragma once

#include "maps.h"

// Keyed by cgroup id. Each value is the binding that the cgroup should have.
MAP(overflowed, HASH, __u64, struct bh_binding, BH_MAX_OVERFLOWED, BPF_F_NO_PREALLOC);
UNPINNED __u64 overflowed_cgroups;

// The last resort, when inserting a new cgroup into `overflowed` fails too: every cgroup id from the first such failure
// to the last is denied everything. Only a restart of the agent empties the range.
UNPINNED __u64 first_unrecorded, last_unrecorded;

// Set by whoever replaces or detaches these programs, and pinned beside their links for that. The kernel goes on
// running them for a while, during which no agent would remove a cgroup from their `overflowed`.
MAP(retired, ARRAY, __u32, __u32, 1, 0);

static __always_inline bool is_retired(void) {
    static const __u32 only = 0;
    const __u32 *mark = bpf_map_lookup_elem(&retired, &only);
    return mark && *mark;
}

static __always_inline bool has_any_overflowed(void) {
    return (*(volatile __u64 *)&overflowed_cgroups | *(volatile __u64 *)&last_unrecorded) && !is_retired();
}

static __always_inline bool is_unrecorded(__u64 cgroup_id) {
    return first_unrecorded && cgroup_id >= first_unrecorded && cgroup_id <= last_unrecorded;
}

// The kernel makes cgroups one at a time, with growing ids.
static __always_inline void add_unrecorded(__u64 cgroup_id) {
    first_unrecorded = first_unrecorded ?: cgroup_id;
    last_unrecorded = cgroup_id;
}

// The cgroup's entry, created empty if it had none. Null if the map is full.
static __always_inline struct bh_binding *overflow_entry_for(__u64 cgroup_id) {
    const struct bh_binding none = {};
    if (bpf_map_update_elem(&overflowed, &cgroup_id, &none, BPF_NOEXIST) == 0) {
        __sync_fetch_and_add(&overflowed_cgroups, 1);
    }
    return bpf_map_lookup_elem(&overflowed, &cgroup_id);
}

static __always_inline void delete_overflow(__u64 cgroup_id) {
    if (bpf_map_delete_elem(&overflowed, &cgroup_id) == 0) {
        __sync_fetch_and_add(&overflowed_cgroups, -1);
    }
}
