// Hooks that make, remove and move names.
#pragma once

#include "hook.h"
#include "objects.h"

static __always_inline struct place name_in(const struct path *directory, struct dentry *name) {
    return (struct place){name, place_of(directory).mount};
}

// For the hooks whose arguments start with a directory and a name. A pinned name may become a
// directory or a plain file, but may not vanish or lead elsewhere.
static __always_inline bool change_name(const __u64 *arguments, struct call *call, int operation, bool unpins) {
    call->place = name_in(ARGUMENT(struct path *, 0), ARGUMENT(struct dentry *, 1));
    call->operation = operation;
    if (!decide_name(call) && unpins && (call->standing.flags & PINNED) && (call->subject.flags & BH_BOUND)) {
        refuse(call, BH_PROTECTED);
    }
    return true;
}

static __always_inline __u32 recall_path(struct asker asker, const struct path *directory) {
    return recall(asker, directory->dentry, directory->mnt);
}

SHORTCUT(name) {
    return recall_path(asker, ARGUMENT(struct path *, 0)) & BH_WRITE;
}

SHORTCUT(node) {
    const __u32 type = ARGUMENT(__u32, 2) & S_IFMT;
    return type != S_IFBLK && type != S_IFCHR && shortcut_name(arguments, asker);
}

SHORTCUT(rename) {
    const __u32 from = recall_path(asker, ARGUMENT(struct path *, 0));
    return (from & BH_WRITE) && from == recall_path(asker, ARGUMENT(struct path *, 2));
}

// O_CREAT comes here for any name that is not cached, and opens it all the same if it exists.
CHECK(path_mknod) {
    const unsigned long magic = READ(ARGUMENT(struct dentry *, 1), d_sb, s_magic);
    if (magic == PROC_SUPER_MAGIC || magic == SYSFS_MAGIC) {
        return false; // nothing can be made there
    }
    const __u32 type = ARGUMENT(__u32, 2) & S_IFMT;
    const bool is_whiteout = type == S_IFCHR && ARGUMENT(__u32, 3) == 0;
    change_name(arguments, call, BH_OP_MKNOD, false);
    if (!call->standing.reason && (call->subject.flags & BH_BOUND) && (type == S_IFBLK || type == S_IFCHR) &&
        !is_whiteout) {
        refuse(call, BH_ESCAPE);
    }
    if (call->standing.reason) {
        const __u64 thread = bpf_get_current_pid_tgid();
        bpf_map_update_elem(&refused_names, &thread, (void *)&call->place.dentry, BPF_ANY);
    }
    return true;
}
HOOK_BESIDE_LANDLOCK(path_mknod, node)

CHECK(path_mkdir) {
    return change_name(arguments, call, BH_OP_MKDIR, false);
}
HOOK_BESIDE_LANDLOCK(path_mkdir, name)

CHECK(path_symlink) {
    return change_name(arguments, call, BH_OP_SYMLINK, true);
}
HOOK_BESIDE_LANDLOCK(path_symlink, name)

CHECK(path_unlink) {
    return change_name(arguments, call, BH_OP_UNLINK, true);
}
HOOK_BESIDE_LANDLOCK(path_unlink, name)

CHECK(path_rmdir) {
    return change_name(arguments, call, BH_OP_RMDIR, true);
}
HOOK_BESIDE_LANDLOCK(path_rmdir, name)

enum move_kind { LINK, RENAME, EXCHANGE };

// Rule 5, after rules 1 to 3 on both names, which share a mount. `call->place` is the old name.
static __always_inline bool decide_move(struct call *call, struct dentry *new_name, enum move_kind kind) {
    struct dentry *old_name = call->place.dentry;
    call->need = BH_READ;
    const int old_refusal = kind == LINK ? decide_place(call) : decide_name(call);
    if (old_refusal == BH_CROSS_PROJECT) {
        return true;
    }
    const struct standing from = call->standing;
    call->place.dentry = new_name;
    const int new_refusal = decide_name(call);
    if (old_refusal && new_refusal != BH_CROSS_PROJECT) {
        call->place.dentry = old_name;
        call->standing = from;
    }
    if (old_refusal || new_refusal || !(call->subject.flags & BH_BOUND)) {
        return true;
    }
    if (kind != LINK && (from.flags & PINNED)) {
        call->place.dentry = old_name;
        refuse(call, BH_PROTECTED);
    } else if (call->standing.flags & PINNED) {
        refuse(call, BH_PROTECTED);
    } else if (gains(&from, &call->standing) || (kind == EXCHANGE && gains(&call->standing, &from))) {
        call->place.dentry = old_name;
        refuse(call, BH_GAINS_RIGHTS);
    }
    return true;
}

CHECK(path_link) {
    call->place = name_in(ARGUMENT(struct path *, 1), ARGUMENT(struct dentry *, 0));
    call->operation = BH_OP_LINK;
    return decide_move(call, ARGUMENT(struct dentry *, 2), LINK);
}
HOOK_BESIDE_LANDLOCK(path_link, none)

CHECK(path_rename) {
    call->place = name_in(ARGUMENT(struct path *, 0), ARGUMENT(struct dentry *, 1));
    call->operation = BH_OP_RENAME;
    return decide_move(call, ARGUMENT(struct dentry *, 3), (arguments[4] & RENAME_EXCHANGE) ? EXCHANGE : RENAME);
}
HOOK_BESIDE_LANDLOCK(path_rename, rename)
