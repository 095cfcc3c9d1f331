// Finds an object in a tree of names.
//
// A trail is the names that lead from the top of one filesystem to an object. The first trail stays in
// the object's own filesystem, so no bind mount changes it. Each further one crosses one more mount.
// The first trail on which the tree has a value decides.
//
// Where the descent leaves the tree at a snapshot directory, it passes over the snapshot's names and goes on as along
// the live path. What it finds beyond gives no right but to read.
#pragma once

#include "edges.h"

enum { WINDOW = 8 }; // names kept from one climb; a deeper declared path takes another

// Beside the bh_edge_flag of a descent.
enum { IN_SNAPSHOT = 1 << 8, UNKNOWN_LIVE_PATH = 1 << 9, HOLDS_UNKNOWN_PATHS = 1 << 10, AMENDED = 1 << 11 };

// A fork is a directory in which a name may have a value of its own. The nearest one at or above an object is
// NEAREST_FORK less the names between them, or 0 if it is farther.
enum { NEAREST_FORK = 63 };

// What a tree holds at an object, or nearest above it. The bit-fields travel in one register: Linux 6.1
// has no stack to spare for them.
struct found {
    __u32 value;
    __u64 crossings : 8; // mounts between the value and the object
    __u64 distance : 16; // names between them
    __u64 rights : 8;
    __u64 marks : 8; // BH_EDGE_PROTECTED, BH_EDGE_AGENT_* and BH_EDGE_PATTERNED, where they hold for the object
    __u64 doubt : 8; // a bh_reason, if the object's place cannot be found
    __u64 has_value : 1;
    __u64 fork : 6;
    __u64 protected_on : 8; // the first trail that has BH_EDGE_PROTECTED
    __u64 unused : 1;
};

struct search {
    struct place object;
    struct mount *trail_mount;
    struct dentry *matched; // the last name matched on this trail
    __u32 tree;
    __u32 node;  // 0 at the start of a trail
    __u16 below; // names between `matched` and the object, the object's included
    __u16 trail;
    __u16 last_flags; // of the edge to `node`, with IN_SNAPSHOT
    __u8 skips;
    struct found found;
};

enum climb_end { CLIMBING, AT_TOP, AT_LIMIT, NO_SUCH_TRAIL };

struct climb {
    struct dentry *names[WINDOW]; // the last ones passed, by depth
    struct dentry *dentry;
    union {
        struct { // going up
            struct mount *mount;
            struct dentry *mount_root;
        };
        struct { // coming down
            struct bh_edge edge;
            __u16 offset;
            __u16 flags;
        };
    };
    __u16 depth, limit, value_depth;
    union {
        __u8 crossings; // going up
        __u8 skips;     // coming down: the snapshot's names that are yet to pass
    };
    __u8 end;
};

static long step_up(__u32 turn, struct climb *climb) {
    struct dentry *dentry = climb->dentry;
    if (climb->crossings && dentry == climb->mount_root) {
        struct mount *mount = climb->mount;
        struct mount *parent = READ(mount, mnt_parent);
        climb->dentry = READ(mount, mnt_mountpoint);
        climb->mount = parent;
        climb->mount_root = READ(parent, mnt.mnt_root);
        climb->crossings--;
        return LOOP_AGAIN;
    }
    if (climb->depth == climb->limit) {
        climb->end = AT_LIMIT;
        return LOOP_END;
    }
    struct dentry *parent = READ(dentry, d_parent);
    if (parent == dentry) {
        climb->end = climb->crossings ? NO_SUCH_TRAIL : AT_TOP;
        return LOOP_END;
    }
    climb->names[climb->depth++ % WINDOW] = dentry;
    climb->dentry = parent;
    return LOOP_AGAIN;
}

static __always_inline long pass_over(struct climb *climb, struct dentry *dentry) {
    climb->skips--;
    climb->dentry = dentry;
    climb->depth--;
    return LOOP_AGAIN;
}

// For a name that the tree lacks, which is in `key`.
static __always_inline long enter_snapshot(struct climb *climb, struct dentry *dentry, struct bh_edge_key *key) {
    const __u8 initial = key->text[0];
    if (climb->offset || !(snapshot_initials[initial / 64] >> (initial % 64) & 1)) {
        return LOOP_END;
    }
    key->node = first_node_of(current_owners());
    const struct bh_edge *snapshot = edge_at(key);
    if (!snapshot) {
        return LOOP_END;
    }
    climb->skips = snapshot->value;
    if (!climb->skips) {
        climb->flags |= climb->depth > 1 ? UNKNOWN_LIVE_PATH : HOLDS_UNKNOWN_PATHS;
        return LOOP_END;
    }
    climb->flags |= IN_SNAPSHOT;
    return pass_over(climb, dentry);
}

// Follows the edge of one name, or of one chunk of it. `limit` is the depth where the window ends.
static long step_down(__u32 turn, struct climb *climb) {
    if (climb->depth == climb->limit) {
        climb->end = AT_LIMIT;
        return LOOP_END;
    }
    if (climb->edge.flags & BH_EDGE_LEAF) {
        return LOOP_END;
    }
    struct dentry *dentry = climb->names[(__u16)(climb->depth - 1) % WINDOW];
    if (climb->skips) {
        return pass_over(climb, dentry);
    }
    const unsigned char *name = READ(dentry, d_name.name);
    struct bh_edge_key key = {.node = climb->edge.node};
    const long size = bpf_probe_read_kernel_str(key.text, sizeof(key.text), name + climb->offset);
    const struct bh_edge *edge = amended_edge_at(&key, climb->flags & AMENDED);
    if (!edge) {
        return enter_snapshot(climb, dentry, &key);
    }
    climb->edge.node = edge->node;
    if (size == sizeof(key.text)) {
        climb->offset += BH_CHUNK;
        return LOOP_AGAIN;
    }
    if (edge->flags & BH_EDGE_VALUE) {
        climb->edge = *edge;
        climb->value_depth = climb->depth - 1;
        climb->edge.rights &= (climb->flags & IN_SNAPSHOT) ? ~(BH_WRITE | BH_EXECUTE | BH_CONNECT) : ~0;
    }
    climb->edge.flags = edge->flags;
    climb->flags |= edge->flags;
    climb->dentry = dentry;
    climb->offset = 0;
    climb->depth--;
    return LOOP_AGAIN;
}

static __always_inline int next_trail(struct search *search) {
    struct mount *mount = search->trail_mount;
    struct mount *parent = READ(mount, mnt_parent);
    if (search->found.has_value || !parent || parent == mount) {
        return LOOP_END;
    }
    search->trail_mount = parent;
    search->trail++;
    search->node = 0;
    return LOOP_AGAIN;
}

static __always_inline int give_up(struct search *search, enum bh_reason doubt) {
    search->found.doubt = doubt;
    return LOOP_END;
}

static __always_inline const __u64 *filesystem_of_trail(const struct search *search) {
    struct dentry *dentry = search->object.dentry;
    struct mount *mount = search->trail_mount;
    const __u32 device = search->trail ? READ(mount, mnt.mnt_sb, s_dev) : READ(dentry, d_sb, s_dev);
    return bpf_map_lookup_elem(&filesystems, &device);
}

// Not inlined, so that its key is off the stack during the descent.
static __noinline const struct bh_edge *top_edge(__u32 tree, __u64 filesystem, __u64 inode) {
    struct bh_edge_key key __attribute__((aligned(8))) = {.node = first_node_of(tree)};
    *(struct bh_top *)key.text = (struct bh_top){filesystem, inode};
    return amended_edge_at(&key, tree == BH_AMENDED_OWNERS);
}

static __always_inline __u32 nearer_fork(__u32 first, __u32 second) {
    return first > second ? first : second;
}

static __always_inline void note_fork(struct found *found, const struct climb *climb) {
    const bool ends_on_leaf = (climb->edge.flags & (BH_EDGE_LEAF | BH_EDGE_PARTITION)) == BH_EDGE_LEAF;
    const __u32 names = (climb->flags & HOLDS_UNKNOWN_PATHS) ? 0 : climb->depth + ends_on_leaf;
    found->fork = nearer_fork(found->fork, names < NEAREST_FORK ? NEAREST_FORK - names : 0);
}

// Takes in where a descent ended.
static __always_inline int end_descent(struct search *search, const struct climb *climb) {
    struct found *found = &search->found;
    const __u16 last = climb->edge.flags;
    if (climb->flags & UNKNOWN_LIVE_PATH) {
        return give_up(search, BH_UNKNOWN_LOCATION);
    }
    found->marks |= climb->flags & (BH_EDGE_AGENT_FILE | BH_EDGE_AGENT_STATE | BH_EDGE_PATTERNED);
    if (climb->flags & BH_EDGE_VALUE) {
        found->has_value = true;
        found->value = climb->edge.value;
        found->rights = climb->edge.rights;
        found->crossings = search->trail;
        found->distance = climb->value_depth;
    }
    if (climb->depth == 0) {
        struct dentry *object = search->object.dentry;
        // A plain file in a directory that merely has such a name leads to nothing that must stay.
        const bool is_stray = (climb->flags & IN_SNAPSHOT) && (READ(object, d_inode, i_mode) & S_IFMT) != S_IFDIR;
        found->protected_on = (found->marks & BH_EDGE_PROTECTED) ? found->protected_on : search->trail;
        found->marks |= is_stray ? 0 : last & (BH_EDGE_PROTECTED | BH_EDGE_AGENT_SOCKET);
    } else if (climb->end == AT_LIMIT) {
        search->node = climb->edge.node;
        search->below = climb->depth;
        search->matched = climb->dentry;
        search->last_flags = (last & (BH_EDGE_PARTITION | BH_EDGE_PROTECTED)) | (climb->flags & IN_SNAPSHOT);
        search->skips = climb->skips;
        return LOOP_AGAIN;
    } else if ((last & BH_EDGE_PARTITION) && !found->has_value) {
        found->has_value = true;
        found->value = BH_UNCLAIMED;
        found->distance = climb->depth - 1;
    }
    note_fork(found, climb);
    return next_trail(search);
}

// Climbs from the object to the top of the trail, or to where the last window ended, and comes
// down the tree by the names passed.
GLOBAL int search_window(struct search *search) {
    if (!search) {
        return LOOP_END;
    }
    const __u64 *filesystem = filesystem_of_trail(search);
    if (!filesystem) {
        return next_trail(search);
    }
    struct mount *mount = search->object.mount;
    struct climb climb = {
        .dentry = search->object.dentry,
        .mount = mount,
        .mount_root = search->trail ? READ(mount, mnt.mnt_root) : 0,
        .limit = search->node ? search->below : BH_MAX_DEPTH + 1,
        .crossings = search->trail,
    };
    FORGET(climb);
    bpf_loop(BH_MAX_DEPTH + 1, step_up, &climb, 0);

    struct dentry *top = climb.dentry;
    if (climb.end == CLIMBING) {
        return give_up(search, BH_TOO_DEEP);
    }
    if (search->node) {
        // A window that ends on a mount's root has crossed to its mount point by now.
        if (climb.end != AT_LIMIT || top != search->matched) {
            return give_up(search, BH_UNKNOWN_LOCATION);
        }
        climb.edge = (struct bh_edge){.node = search->node, .flags = search->last_flags};
    } else if (READ(top, d_flags) & DCACHE_DISCONNECTED) {
        return give_up(search, BH_UNKNOWN_LOCATION);
    } else if (climb.end == NO_SUCH_TRAIL) {
        return LOOP_END;
    } else {
        const struct bh_edge *edge = top_edge(search->tree, *filesystem, READ(top, d_inode, i_ino));
        if (!edge) {
            return next_trail(search);
        }
        climb.edge = *edge;
    }
    climb.flags = climb.edge.flags | (search->tree == BH_AMENDED_OWNERS ? AMENDED : 0);
    climb.skips = search->node ? search->skips : 0;
    climb.offset = 0;
    climb.value_depth = climb.depth;
    climb.limit = climb.depth > WINDOW ? climb.depth - WINDOW : 0;
    climb.end = CLIMBING;
    FORGET(climb);
    bpf_loop(WINDOW * (BH_NAME_SIZE / BH_CHUNK + 1) + 1, step_down, &climb, 0);
    return end_descent(search, &climb);
}

GLOBAL int search_tree(__u32 tree, const struct place *object, struct found *found) {
    if (!object || !found) {
        return 0;
    }
    struct search search = {.object = *object, .trail_mount = object->mount, .tree = tree};
    for (int step = 0; step < BH_MAX_WALK_STEPS; step++) {
        if (search_window(&search) == LOOP_END) {
            *found = search.found;
            return 0;
        }
    }
    *found = (struct found){.doubt = BH_TOO_DEEP};
    return 0;
}

// The verifier lets a GLOBAL function return only a number, so this one returns the rest.
static __always_inline struct found find(__u32 tree, const struct place *object) {
    struct found found = {};
    search_tree(tree, object, &found);
    return found;
}

static __always_inline bool is_exact(struct found found) {
    return found.has_value && found.distance == 0;
}

static __always_inline bool is_fork(struct found found) {
    return found.fork == NEAREST_FORK;
}
