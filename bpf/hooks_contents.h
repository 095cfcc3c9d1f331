// Hooks on a file's contents.
#pragma once

#include "hook.h"
#include "objects.h"

// Whether path_mknod has already recorded this call.
static __always_inline bool was_refused_creation(struct dentry *name) {
    const __u64 thread = bpf_get_current_pid_tgid();
    const __u64 *refused = bpf_map_lookup_elem(&refused_names, &thread);
    return refused && *refused == (__u64)name && bpf_map_delete_elem(&refused_names, &thread) == 0;
}

static __always_inline __u32 need_of_open(__u32 flags) {
    if (flags & O_EXECVE) {
        return BH_READ | BH_EXECUTE;
    }
    // Access mode 3 sets neither mode, and is good for ioctls that assume both.
    const __u32 modes = (flags & O_ACCMODE) == O_ACCMODE ? BH_READ | BH_WRITE : (flags & O_ACCMODE) + 1;
    return modes | ((flags & O_TRUNC) ? BH_WRITE : 0);
}

static __always_inline bool recalls_for_file(struct asker asker, const struct file *file, __u32 need) {
    const struct inode *inode = file->f_inode;
    const __u32 type = inode ? inode->i_mode & S_IFMT : 0;
    return (type == S_IFREG || type == S_IFDIR) && inode == file->f_path.dentry->d_inode &&
           recalls_for_path(asker, &file->f_path, need);
}

SHORTCUT(open) {
    const struct file *file = ARGUMENT(struct file *, 0);
    if (recalls_for_file(asker, file, need_of_open(file->f_flags))) {
        return true;
    }
    // Overlayfs's own open of a layer's file, where only ownership counts.
    struct mount *mount = place_of(&file->f_path).mount;
    return (long)READ(mount, mnt_ns) == MNT_NS_INTERNAL && file->f_inode == file->f_path.dentry->d_inode &&
           recalls_for(asker, file->f_path.dentry, 0, CACHED_VISIBLE);
}

// A namespace's file handle is only its id, and opens without the check that /proc/PID/ns makes.
static __always_inline bool opens_namespace_by_handle(struct file *file) {
    return READ(file, f_path.dentry, d_sb, s_magic) == NSFS_MAGIC &&
           (READ(current_task(), nameidata, state) & ND_ROOT_PRESET);
}

CHECK(file_open) {
    struct file *file = ARGUMENT(struct file *, 0);
    if (opens_namespace_by_handle(file) && is_bound(&call->subject)) {
        call->operation = BH_OP_PTRACE;
        return BH_ESCAPE;
    }
    const __u32 flags = READ(file, f_flags);
    call->flags |= MAY_BE_HELD;
    const enum bh_reason reason =
        judge_file(call, file, (flags & O_EXECVE) ? BH_OP_EXEC : BH_OP_OPEN, (int)need_of_open(flags));
    if (reason && (flags & O_CREAT) && was_refused_creation(call->place.dentry)) {
        call->subject.flags |= BH_QUIET;
    }
    return reason;
}
HOOK_BESIDE_LANDLOCK(file_open, open)

// Until Linux 6.2 ftruncate comes here too. Later it needs no hook: its open was checked.
CHECK(path_truncate) {
    call->flags |= MAY_BE_HELD;
    return judge_path(call, ARGUMENT(struct path *, 0), BH_OP_TRUNCATE, BH_WRITE);
}
HOOK_BESIDE_LANDLOCK(path_truncate, none)

CHECK(file_receive) {
    struct file *file = ARGUMENT(struct file *, 0);
    call->flags |= MAY_BE_HELD;
    return judge_file(call, file, BH_OP_RECEIVE, (int)READ(file, f_mode) & (FMODE_READ | FMODE_WRITE));
}
HOOK(file_receive)

SHORTCUT(map) {
    const struct file *file = ARGUMENT(struct file *, 0);
    return file && recalls_for_file(asker, file, BH_EXECUTE);
}

CHECK(mmap_file) {
    struct file *file = ARGUMENT(struct file *, 0); // the verifier forgets that it was found not to be null
    return file ? judge_file(call, file, BH_OP_MMAP, BH_EXECUTE) : BH_ALLOWED;
}
PROGRAM(mmap_file, arguments[0] && (arguments[2] & PROT_EXEC), map, mmap_file)

// A mapping of an overlayfs file holds the layer's file, which remembers the overlay's path.
CHECK(file_mprotect) {
    struct file *file = READ(ARGUMENT(struct vm_area_struct *, 0), vm_file);
    if (!file) {
        return BH_ALLOWED;
    }
    const struct path *path = &file->f_path;
    struct mount *mount = place_of(path).mount;
    if (HAS_FIELD(struct backing_file, user_path) && !(READ(mount, mnt.mnt_flags) & MNT_INTERNAL) &&
        (long)READ(mount, mnt_ns) == MNT_NS_INTERNAL) {
        path = &((struct backing_file *)file)->user_path;
    }
    return judge_path(call, path, BH_OP_MMAP, BH_EXECUTE);
}
HOOK_IF(file_mprotect, arguments[2] & PROT_EXEC, file_mprotect)
