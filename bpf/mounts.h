// Finds the mounts through which a dentry is reachable.
#pragma once

#include "kernel.h"

struct subdir_search {
    struct dentry *dentry, *root;
};

static long step_to_root(__u32 iteration, struct subdir_search *subdir) {
    struct dentry *dentry = subdir->dentry;
    if (dentry == subdir->root) {
        return LOOP_END;
    }
    subdir->dentry = READ(dentry, d_parent);
    return subdir->dentry == dentry ? LOOP_END : LOOP_AGAIN;
}

// The superblock's next mount after `mount`, or its first if `mount` is null. Null at the end.
static __always_inline struct mount *mount_after(struct super_block *filesystem, struct mount *mount) {
    if (HAS_FIELD(struct mount___6_18, mnt_next_for_sb)) {
        return mount ? READ((struct mount___6_18 *)mount, mnt_next_for_sb)
                     : READ((struct super_block___6_18 *)filesystem, s_mounts);
    }
    struct list_head *link = mount ? READ(mount, mnt_instance.next) : READ(filesystem, s_mounts.next);
    return link && link != &filesystem->s_mounts ? CONTAINER_OF(link, struct mount, mnt_instance) : 0;
}

struct mount_search {
    struct super_block *filesystem;
    struct mount *mount;
    struct mnt_namespace *mnt_ns;
    struct dentry *dentry;
    __u64 is_found;
};

static long try_mount(__u32 iteration, struct mount_search *search) {
    struct mount *mount = search->mount = mount_after(search->filesystem, search->mount);
    if (!mount) {
        return LOOP_END;
    }
    if (READ(mount, mnt_ns) != search->mnt_ns) {
        return LOOP_AGAIN;
    }
    struct subdir_search subdir = {search->dentry, READ(mount, mnt.mnt_root)};
    hide_from_verifier(subdir);
    bpf_loop(BH_MAX_DEPTH, step_to_root, &subdir, 0);
    search->is_found = subdir.dentry == subdir.root;
    return search->is_found ? LOOP_END : LOOP_AGAIN;
}

// Advances `path` to the next mount in `mnt_ns` through which its dentry is reachable.
__global_subprog int next_mount_in(struct mount_path *path, __u64 mnt_ns) {
    if (!path) {
        return false;
    }
    struct dentry *dentry = path->dentry;
    struct mount_search search = {
        .filesystem = READ(dentry, d_sb),
        .mount = path->mount,
        .mnt_ns = (struct mnt_namespace *)mnt_ns,
        .dentry = dentry,
    };
    hide_from_verifier(search);
    bpf_loop(BH_MAX_MOUNTS_SEARCHED, try_mount, &search, 0);
    if (search.is_found) {
        path->mount = search.mount;
    }
    return (int)search.is_found;
}
