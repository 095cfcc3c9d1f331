// Finds the mounts that show a name, for the hooks that get none.
#pragma once

#include "kernel.h"

struct descent {
    struct dentry *dentry, *root;
};

static long approach_root(__u32 turn, struct descent *descent) {
    struct dentry *dentry = descent->dentry;
    if (dentry == descent->root) {
        return LOOP_END;
    }
    descent->dentry = READ(dentry, d_parent);
    return descent->dentry == dentry ? LOOP_END : LOOP_AGAIN;
}

struct mount_search {
    struct list_head *link, *end;
    struct mnt_namespace *space;
    struct dentry *dentry;
    __u64 found;
};

static long try_mount(__u32 turn, struct mount_search *search) {
    struct list_head *link = search->link;
    link = search->link = READ(link, next);
    if (!link || link == search->end) {
        return LOOP_END;
    }
    struct mount *mount = CONTAINER_OF(link, struct mount, mnt_instance);
    if (READ(mount, mnt_ns) != search->space) {
        return LOOP_AGAIN;
    }
    struct descent descent = {search->dentry, READ(mount, mnt.mnt_root)};
    FORGET(descent);
    bpf_loop(BH_MAX_DEPTH, approach_root, &descent, 0);
    search->found = descent.dentry == descent.root;
    return search->found ? LOOP_END : LOOP_AGAIN;
}

// Moves `place` on to the next mount in the task's namespace that shows its name.
GLOBAL int next_mount(struct place *place) {
    if (!place || !bpf_core_field_exists(((struct mount *)0)->mnt_instance)) {
        return false;
    }
    struct dentry *dentry = place->dentry;
    struct super_block *filesystem = READ(dentry, d_sb);
    struct mount_search search = {
        .link = place->mount ? &place->mount->mnt_instance : &filesystem->s_mounts,
        .end = &filesystem->s_mounts,
        .space = READ(current_task(), nsproxy, mnt_ns),
        .dentry = dentry,
    };
    FORGET(search);
    bpf_loop(BH_MAX_MOUNTS_SEARCHED, try_mount, &search, 0);
    if (search.found) {
        place->mount = CONTAINER_OF(search.link, struct mount, mnt_instance);
    }
    return (int)search.found;
}
