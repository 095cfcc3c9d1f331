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

CHECK(file_open) {
    struct file *file = ARGUMENT(struct file *, 0);
    const __u32 flags = READ(file, f_flags);
    if (flags & O_EXECVE) {
        return decide_file(call, file, BH_OP_EXEC, BH_READ | BH_EXECUTE);
    }
    // Access mode 3 sets neither mode, and is good for ioctls that assume both.
    const __u32 modes = (flags & O_ACCMODE) == O_ACCMODE ? BH_READ | BH_WRITE : (flags & O_ACCMODE) + 1;
    call->flags |= MAY_BE_HELD;
    decide_file(call, file, BH_OP_OPEN, (int)(modes | ((flags & O_TRUNC) ? BH_WRITE : 0)));
    if (call->standing.reason && (flags & O_CREAT) && was_refused_creation(call->place.dentry)) {
        call->subject.flags |= BH_QUIET;
    }
    return true;
}
HOOK_BESIDE_LANDLOCK(file_open)

// Until Linux 6.2 ftruncate comes here too. Later it needs no hook: its open was checked.
CHECK(path_truncate) {
    call->flags |= MAY_BE_HELD;
    return decide_path(call, ARGUMENT(struct path *, 0), BH_OP_TRUNCATE, BH_WRITE);
}
HOOK_BESIDE_LANDLOCK(path_truncate)

CHECK(file_receive) {
    struct file *file = ARGUMENT(struct file *, 0);
    call->flags |= MAY_BE_HELD;
    return decide_file(call, file, BH_OP_RECEIVE, (int)READ(file, f_mode) & (FMODE_READ | FMODE_WRITE));
}
HOOK(file_receive)

CHECK(mmap_file) {
    return decide_file(call, ARGUMENT(struct file *, 0), BH_OP_MMAP, BH_EXECUTE);
}
HOOK_IF(mmap_file, arguments[0] && (arguments[2] & PROT_EXEC), mmap_file)

// A mapping of an overlayfs file holds the layer's file, which remembers the overlay's path.
CHECK(file_mprotect) {
    struct file *file = READ(ARGUMENT(struct vm_area_struct *, 0), vm_file);
    if (!file) {
        return false;
    }
    const struct path *path = &file->f_path;
    struct mount *mount = place_of(path).mount;
    if (bpf_core_field_exists(((struct backing_file *)0)->user_path) && !(READ(mount, mnt.mnt_flags) & MNT_INTERNAL) &&
        (long)READ(mount, mnt_ns) == MNT_NS_INTERNAL) {
        path = &((struct backing_file *)file)->user_path;
    }
    return decide_path(call, path, BH_OP_MMAP, BH_EXECUTE);
}
HOOK_IF(file_mprotect, arguments[2] & PROT_EXEC, file_mprotect)
