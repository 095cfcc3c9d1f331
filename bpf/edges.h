// Looks up edges in the active generation, with its amendment if there is one.
#pragma once

#include "maps.h"

static __always_inline __u32 current_owners(void) {
    return (__u32) * (volatile __u64 *)&state.generation;
}

// Changes with any cgroup's subject. Its terms only grow, so it never repeats.
static __always_inline __u64 rules_epoch(void) {
    return *(volatile __u64 *)&state.subject_epoch + *(volatile __u64 *)&state.generation;
}

// The tree's root node.
static __always_inline __u32 first_node_of(__u32 tree) {
    return tree == BH_AMENDED_OWNERS ? *(volatile __u32 *)&state.amended_owners : tree;
}

static __always_inline const struct bh_edge *edge_at(const struct bh_edge_key *key) {
    static const __u32 only = 0; // not on the stack, which is deepest here
    void *map = bpf_map_lookup_elem(&edges, &only);
    return map ? bpf_map_lookup_elem(map, key) : 0;
}

static __always_inline const struct bh_edge *amended_edge_at(struct bh_edge_key *key, bool is_amended) {
    if (is_amended) {
        key->text[BH_CHUNK] = 1;
        const struct bh_edge *edge = edge_at(key);
        key->text[BH_CHUNK] = 0;
        if (edge) {
            return edge->node ? edge : 0;
        }
    }
    return edge_at(key);
}

static __always_inline const struct bh_edge *network_edge_at(const struct bh_network_key *key) {
    return edge_at((const struct bh_edge_key *)key);
}

// Returns the project's tree of rules, with its bh_flag in the upper half, or 0 if there is no such project.
__global_subprog __u64 project_in(__u32 owners, __u32 id) {
    struct bh_project_key key = {.owners = first_node_of(owners), .project = id};
    const struct bh_edge *edge = amended_edge_at((struct bh_edge_key *)&key, owners == BH_AMENDED_OWNERS);
    return edge ? (__u64)edge->flags << 32 | edge->value : 0;
}
