// Prepares a call on an existing object for the decision: by path, by open file or by bare name.
#pragma once

#include "decide.h"

// Rules 2 and 3 yield to a descriptor that the task holds, and so does rule 1 for fstat.
static __always_inline bool is_held(const struct call *call) {
    struct dentry *dentry = call->place.dentry;
    struct inode *inode = READ(dentry, d_inode);
    if (!(call->flags & MAY_BE_HELD) || (call->need & BH_EXECUTE)) {
        return false;
    }
    if (call->need && (call->standing.reason == BH_CROSS_PROJECT || (READ(inode, i_mode) & S_IFMT) == S_IFDIR)) {
        return false;
    }
    return holds_descriptor((__u64)inode, call->need); // FMODE_READ and FMODE_WRITE equal our rights
}

GLOBAL int decide_place(struct call *call) {
    if (!call) {
        return BH_BAD_BINDING;
    }
    struct mount *mount = call->place.mount;
    if (READ(mount, mnt.mnt_flags) & MNT_INTERNAL) {
        return BH_ALLOWED; // a pipe, socket, memfd or namespace
    }
    if ((long)READ(mount, mnt_ns) == MNT_NS_INTERNAL) {
        call->flags |= OWNERSHIP_ONLY; // overlayfs's private mount of a layer
    }
    const int reason = decide(call);
    return reason && is_held(call) ? refuse(call, BH_ALLOWED) : reason;
}

static __always_inline bool decide_path(struct call *call, const struct path *path, int operation, int need) {
    call->place = place_of(path);
    call->operation = operation;
    call->need = need;
    decide_place(call);
    return true;
}

static __always_inline bool decide_file(struct call *call, struct file *file, int operation, int need) {
    // On 6.1 overlayfs opens a layer's inode under the overlay's path.
    struct inode *inode = READ(file, f_inode);
    if (inode != READ(file, f_path.dentry, d_inode)) {
        call->place = place_of_inode(inode);
        call->operation = operation;
        call->flags |= OWNERSHIP_ONLY;
        decide_place(call);
        return true;
    }
    return decide_path(call, &file->f_path, operation, need);
}

// Overlayfs calls into its layers with the mounter's credentials. io_uring's workers also run
// with borrowed ones, which a workload controls, so there only an administrator's count.
static __always_inline bool is_layer_call(void) {
    struct task_struct *task = current_task();
    const struct cred *cred = READ(task, cred);
    return cred != READ(task, real_cred) && (!(READ(task, flags) & PF_IO_WORKER) || is_administrator(cred));
}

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

enum { MOUNTS_TRIED = 16 };

// For hooks that get no mount. Where the name's own filesystem has no rule, any writable mount
// that shows it will do, since the task could have gone through that one.
GLOBAL int decide_unmounted(struct call *call) {
    if (!call) {
        return BH_BAD_BINDING;
    }
    struct dentry *dentry = call->place.dentry;
    if (READ(dentry, d_sb, s_flags) & SB_NOUSER) {
        return BH_ALLOWED;
    }
    if (decide_place(call) != BH_UNDECLARED) {
        // The record needs a mount, to spell the path.
        return call->standing.reason && next_mount(&call->place);
    }
    for (int tried = 0; tried < MOUNTS_TRIED && next_mount(&call->place); tried++) {
        struct mount *mount = call->place.mount;
        const bool is_usable = !(call->need & BH_WRITE) || !(READ(mount, mnt.mnt_flags) & MNT_READONLY);
        if (is_usable && decide_place(call) == BH_ALLOWED) {
            break;
        }
    }
    return 0;
}

static __always_inline bool decide_dentry(struct call *call, struct dentry *dentry, int operation, int need) {
    call->place = (struct place){dentry, 0};
    call->operation = operation;
    call->need = need;
    call->flags |= is_layer_call() ? OWNERSHIP_ONLY : 0;
    decide_unmounted(call);
    return true;
}
