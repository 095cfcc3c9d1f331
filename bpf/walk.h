// Finds an object in a tree of names.
//
// An object has one view for each mount above it. View 0 is its path within its own filesystem,
// which no bind mount changes. View k crosses k mounts and ends at the top of that filesystem.
// The first view in which the tree has a value decides.
#pragma once

#include "maps.h"

enum { WINDOW = 8 }; // names kept from one climb; a deeper declared path takes another

enum found_flag {
    FOUND_EXACT = 1 << 8, // the value is on the object itself. The low bits are bh_edge_flag
    FOUND_FORK = 1 << 9,  // a name in the object may have a value of its own
};

struct found {
    __u32 value;
    __u8 rights;
    __u8 doubt; // a bh_reason
    __u16 flags;
    __u32 rank; // the value's view, then how far it is above the object: the lower, the nearer
};

struct search {
    struct place object;
    struct mount *view_mount;
    struct dentry *matched; // the last name matched in this view
    __u32 tree;
    __u32 node;  // 0 at the start of a view
    __u16 below; // names between `matched` and the object, the object's included
    __u16 view;
    struct found found;
};

enum climb_end { CLIMBING, AT_TOP, AT_LIMIT, NO_SUCH_VIEW };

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
    __u8 crossings, end;
};

static __always_inline const struct bh_edge *edge_at(const struct bh_edge_key *key) {
    const __u32 only = 0;
    void *map = bpf_map_lookup_elem(&edges, &only);
    return map ? bpf_map_lookup_elem(map, key) : 0;
}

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
        climb->end = climb->crossings ? NO_SUCH_VIEW : AT_TOP;
        return LOOP_END;
    }
    climb->names[climb->depth++ % WINDOW] = dentry;
    climb->dentry = parent;
    return LOOP_AGAIN;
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
    const unsigned char *name = READ(dentry, d_name.name);
    struct bh_edge_key key = {.node = climb->edge.node};
    const long size = bpf_probe_read_kernel_str(key.text, sizeof(key.text), name + climb->offset);
    const struct bh_edge *edge = edge_at(&key);
    if (!edge) {
        return LOOP_END;
    }
    climb->edge.node = edge->node;
    if (size == sizeof(key.text)) {
        climb->offset += BH_CHUNK;
        return LOOP_AGAIN;
    }
    if (edge->flags & BH_EDGE_VALUE) {
        climb->edge = *edge;
        climb->value_depth = climb->depth - 1;
    }
    climb->edge.flags = edge->flags;
    climb->flags |= edge->flags;
    climb->dentry = dentry;
    climb->offset = 0;
    climb->depth--;
    return LOOP_AGAIN;
}

static __always_inline int next_view(struct search *search) {
    struct mount *mount = search->view_mount;
    struct mount *parent = READ(mount, mnt_parent);
    if ((search->found.flags & BH_EDGE_VALUE) || !parent || parent == mount) {
        return LOOP_END;
    }
    search->view_mount = parent;
    search->view++;
    search->node = 0;
    return LOOP_AGAIN;
}

static __always_inline int give_up(struct search *search, enum bh_reason doubt) {
    search->found.doubt = doubt;
    return LOOP_END;
}

static __always_inline const __u64 *filesystem_of_view(const struct search *search) {
    struct dentry *dentry = search->object.dentry;
    struct mount *mount = search->view_mount;
    const __u32 device = search->view ? READ(mount, mnt.mnt_sb, s_dev) : READ(dentry, d_sb, s_dev);
    return bpf_map_lookup_elem(&filesystems, &device);
}

static __always_inline const struct bh_edge *top_edge(__u32 tree, __u64 filesystem, struct dentry *top) {
    struct bh_edge_key key __attribute__((aligned(8))) = {.node = tree};
    *(struct bh_top *)key.text = (struct bh_top){filesystem, READ(top, d_inode, i_ino)};
    return edge_at(&key);
}

// Takes in where a descent ended.
static __always_inline int record(struct search *search, const struct climb *climb) {
    struct found *found = &search->found;
    found->flags |= climb->flags & (BH_EDGE_VALUE | BH_EDGE_AGENT | BH_EDGE_SECRET);
    if (climb->flags & BH_EDGE_VALUE) {
        found->value = climb->edge.value;
        found->rights = climb->edge.rights;
        found->rank = search->view << 16 | climb->value_depth;
    }
    if (climb->depth == 0) {
        found->flags |= climb->edge.flags & (BH_EDGE_PINNED | BH_EDGE_DOOR);
        found->flags |= (climb->edge.flags & BH_EDGE_VALUE) ? FOUND_EXACT : 0;
        found->flags |= (climb->edge.flags & (BH_EDGE_LEAF | BH_EDGE_PARTITION)) != BH_EDGE_LEAF ? FOUND_FORK : 0;
    } else if (climb->end == AT_LIMIT) {
        search->node = climb->edge.node;
        search->below = climb->depth;
        search->matched = climb->dentry;
        found->flags = (found->flags & ~BH_EDGE_PARTITION) | (climb->edge.flags & BH_EDGE_PARTITION);
        return LOOP_AGAIN;
    } else if ((climb->edge.flags & BH_EDGE_PARTITION) && !(found->flags & BH_EDGE_VALUE)) {
        found->value = BH_UNCLAIMED;
        found->flags |= BH_EDGE_VALUE | (climb->depth == 1 ? FOUND_EXACT : 0);
    }
    return next_view(search);
}

// Climbs from the object to the top of the view, or to where the last window ended, and comes
// down the tree by the names passed.
GLOBAL int search_window(struct search *search) {
    if (!search) {
        return LOOP_END;
    }
    const __u64 *filesystem = filesystem_of_view(search);
    if (!filesystem) {
        return next_view(search);
    }
    struct mount *mount = search->object.mount;
    struct climb climb = {
        .dentry = search->object.dentry,
        .mount = mount,
        .mount_root = search->view ? READ(mount, mnt.mnt_root) : 0,
        .limit = search->node ? search->below : BH_MAX_DEPTH + 1,
        .crossings = search->view,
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
        climb.edge = (struct bh_edge){.node = search->node, .flags = search->found.flags & BH_EDGE_PARTITION};
    } else if (READ(top, d_flags) & DCACHE_DISCONNECTED) {
        return give_up(search, BH_UNKNOWN_LOCATION);
    } else if (climb.end == NO_SUCH_VIEW) {
        return LOOP_END;
    } else {
        const struct bh_edge *edge = top_edge(search->tree, *filesystem, top);
        if (!edge) {
            return next_view(search);
        }
        climb.edge = *edge;
    }
    climb.flags = climb.edge.flags;
    climb.offset = 0;
    climb.value_depth = climb.depth;
    climb.limit = climb.depth > WINDOW ? climb.depth - WINDOW : 0;
    climb.end = CLIMBING;
    FORGET(climb);
    bpf_loop(WINDOW * (BH_NAME_SIZE / BH_CHUNK + 1) + 1, step_down, &climb, 0);
    return record(search, &climb);
}

static __always_inline struct found find(__u32 tree, struct place object, struct search *search) {
    *search = (struct search){.object = object, .view_mount = object.mount, .tree = tree};
    for (int step = 0; step < BH_MAX_WALK_STEPS; step++) {
        if (search_window(search) == LOOP_END) {
            return search->found;
        }
    }
    return (struct found){.doubt = BH_TOO_DEEP};
}
