// Checks a request on an existing object, given as a path, an open file or a bare dentry.
#pragma once

#include "decide.h"

static __always_inline enum bh_reason check_object(struct request *request) {
    struct mount *mount = request->path.mount;
    if (READ(mount, mnt.mnt_flags) & MNT_INTERNAL) {
        return BH_ALLOWED; // a pipe, socket, memfd or namespace
    }
    if ((long)READ(mount, mnt_ns) == MNT_NS_INTERNAL) {
        request->flags |= IN_LAYER; // overlayfs's private mount of a layer
    }
    return check_file(request);
}

static __always_inline enum bh_reason check_path(struct request *request, const struct path *path, int operation,
                                                 int need) {
    request->path = path_of(path);
    request->operation = operation;
    request->need = need;
    return check_object(request);
}

static __always_inline enum bh_reason check_open_file(struct request *request, struct file *file, int operation,
                                                      int need) {
    // On 6.1 overlayfs opens a layer's inode under the overlay's path.
    struct inode *inode = READ(file, f_inode);
    const bool is_layer_file = inode != READ(file, f_path.dentry, d_inode);
    request->path = is_layer_file ? path_of_inode(inode) : path_of(&file->f_path);
    request->operation = operation;
    request->need = is_layer_file ? 0 : need;
    request->flags |= is_layer_file ? IN_LAYER : 0;
    return check_object(request);
}

// Overlayfs calls into its layers with the mounter's credentials. io_uring's workers also override their credentials,
// with ones that a workload controls, so in a worker only an administrator's count.
static __always_inline bool is_layer_call(void) {
    struct task_struct *task = current_task();
    const struct cred *cred = READ(task, cred);
    return cred != READ(task, real_cred) && (!(READ(task, flags) & PF_IO_WORKER) || is_administrator(cred));
}

enum { MOUNTS_TRIED = 16 };

// After a check that gave `reason`, moves the request to a mount that may give another result. Returns whether it did.
__global_subprog int try_next_mount(struct request *request, enum bh_reason reason) {
    if (!request || (!reason && (task_path(request).mount || !(request->flags & HAS_PATTERNS)))) {
        return false;
    }
    const bool is_final = reason && reason != BH_UNDECLARED && !task_path(request).mount;
    _Pragma("nounroll") for (int tried = 0; tried < MOUNTS_TRIED && next_mount(request); tried++) {
        struct mount *mount = request->path.mount;
        if (is_final || !(request->need & BH_WRITE) || !(READ(mount, mnt.mnt_flags) & MNT_READONLY)) {
            return true; // even for a final denial, since the event needs a mount to format the path
        }
    }
    return false;
}

// For hooks that get no mount. If no rule matches within the dentry's filesystem, any writable mount that reaches the
// dentry will do, since the task could have used that mount. A pattern's directory may also lie above the mount.
static __always_inline enum bh_reason check_without_mount(struct request *request) {
    struct dentry *dentry = request->path.dentry;
    if (READ(dentry, d_sb, s_flags) & SB_NOUSER) {
        return BH_ALLOWED;
    }
    _Pragma("nounroll") for (int tried = 0; tried <= MOUNTS_TRIED; tried++) {
        const enum bh_reason reason = check_object(request);
        if (!try_next_mount(request, reason)) {
            return reason;
        }
    }
    return request->verdict.reason;
}

static __always_inline enum bh_reason check_dentry(struct request *request, struct dentry *dentry, int operation,
                                                   int need) {
    request->path = (struct mount_path){dentry, 0};
    request->operation = operation;
    request->need = need;
    request->flags |= is_layer_call() ? IN_LAYER : 0;
    return check_without_mount(request);
}
