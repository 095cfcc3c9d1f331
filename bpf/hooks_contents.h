// Hooks on a file's contents.
#pragma once

#include "neighbours.h"
#include "objects.h"
#include "record.h"
#include "verdict.h"

// Thread id to the dentry that the thread was last denied creating.
MAP(refused_names, LRU_HASH, __u64, __u64, 1024, 0);

// Whether path_mknod has already logged this call's denial.
static __always_inline bool was_refused_creation(struct dentry *name) {
    const __u64 thread = bpf_get_current_pid_tgid();
    const __u64 *refused = bpf_map_lookup_elem(&refused_names, &thread);
    return refused && *refused == (__u64)name && bpf_map_delete_elem(&refused_names, &thread) == 0;
}

static __always_inline __u32 need_of_open(__u32 flags) {
    if (flags & O_EXECVE) {
        return BH_READ | BH_EXECUTE;
    }
    // Access mode 3 sets neither FMODE_READ nor FMODE_WRITE, yet allows ioctls that assume both permissions.
    const __u32 modes = (flags & O_ACCMODE) == O_ACCMODE ? BH_READ | BH_WRITE : (flags & O_ACCMODE) + 1;
    return modes | ((flags & O_TRUNC) ? BH_WRITE : 0);
}

static __always_inline bool is_cached_for_file(struct caller caller, const struct file *file, __u32 need) {
    const struct inode *inode = file->f_inode;
    const __u32 type = inode ? inode->i_mode & S_IFMT : 0;
    return (type == S_IFREG || type == S_IFDIR) && inode == file->f_path.dentry->d_inode &&
           is_cached_for_path(caller, &file->f_path, need);
}

static __always_inline bool open_fast_path(const __u64 *arguments, struct caller caller) {
    const struct file *file = ARGUMENT(struct file *, 0);
    if (is_cached_for_file(caller, file, need_of_open(file->f_flags))) {
        return true;
    }
    // Overlayfs's own open of a layer's file, where only ownership counts.
    struct mount *mount = path_of(&file->f_path).mount;
    return (long)READ(mount, mnt_ns) == MNT_NS_INTERNAL && file->f_inode == file->f_path.dentry->d_inode &&
           is_cached_for(caller, file->f_path.dentry, 0, CACHED_VISIBLE);
}

// A namespace's file handle is only its id, and opens without the check that /proc/PID/ns makes.
static __always_inline bool opens_namespace_by_handle(struct file *file) {
    return READ(file, f_path.dentry, d_sb, s_magic) == NSFS_MAGIC &&
           (READ(current_task(), nameidata, state) & ND_ROOT_PRESET);
}

static __always_inline enum bh_reason check_file_open(const __u64 *arguments, struct request *request) {
    struct file *file = ARGUMENT(struct file *, 0);
    if (opens_namespace_by_handle(file) && is_confined(&request->subject)) {
        request->operation = BH_OP_PTRACE;
        return BH_ESCAPE;
    }
    const __u32 flags = READ(file, f_flags);
    request->flags |= MAY_HAVE_FD;
    const enum bh_reason reason =
        check_open_file(request, file, (flags & O_EXECVE) ? BH_OP_EXEC : BH_OP_OPEN, (int)need_of_open(flags));
    if (reason && (flags & O_CREAT) && was_refused_creation(request->path.dentry)) {
        request->flags |= NOT_LOGGED;
    }
    return reason;
}

static __always_inline int open_by_maker(const __u64 *arguments, struct request *request) {
    struct file *file = ARGUMENT(struct file *, 0);
    struct dentry *name = file->f_path.dentry;
    return check_process_file(request, name) ?: check_ipc_file(request, name, file->f_inode, BH_OP_OPEN);
}

SEC("lsm/file_open")
int on_file_open(const __u64 *arguments) {
    const int error = enforce_with_maker(arguments, open_by_maker, open_fast_path, check_file_open);
    const struct file *file = ARGUMENT(struct file *, 0);
    return error ?: record_file(&file->f_path, file->f_inode, BH_OP_OPEN, need_of_open(file->f_flags));
}

SEC("fexit/hook_file_open")
int after_landlock_file_open(const __u64 *arguments) {
    return log_landlock_denial(arguments, check_file_open);
}

// Until Linux 6.2 ftruncate comes here too. Later it needs no hook: its open was checked.
static __always_inline enum bh_reason check_path_truncate(const __u64 *arguments, struct request *request) {
    request->flags |= MAY_HAVE_FD;
    return check_path(request, ARGUMENT(struct path *, 0), BH_OP_TRUNCATE, BH_WRITE);
}

SEC("lsm/path_truncate")
int on_path_truncate(const __u64 *arguments) {
    const int error = enforce(arguments, no_fast_path, check_path_truncate);
    const struct path *path = ARGUMENT(struct path *, 0);
    return error ?: record_file(path, path->dentry->d_inode, BH_OP_TRUNCATE, BH_WRITE);
}

SEC("fexit/hook_path_truncate")
int after_landlock_path_truncate(const __u64 *arguments) {
    return log_landlock_denial(arguments, check_path_truncate);
}

static __always_inline enum bh_reason check_file_receive(const __u64 *arguments, struct request *request) {
    struct file *file = ARGUMENT(struct file *, 0);
    request->flags |= MAY_HAVE_FD;
    return check_open_file(request, file, BH_OP_RECEIVE, (int)READ(file, f_mode) & (FMODE_READ | FMODE_WRITE));
}

SEC("lsm/file_receive")
int on_file_receive(const __u64 *arguments) {
    const int error = enforce(arguments, no_fast_path, check_file_receive);
    const struct file *file = ARGUMENT(struct file *, 0);
    return error ?: record_file(&file->f_path, file->f_inode, BH_OP_RECEIVE, file->f_mode & (FMODE_READ | FMODE_WRITE));
}

static __always_inline bool mmap_fast_path(const __u64 *arguments, struct caller caller) {
    const struct file *file = ARGUMENT(struct file *, 0);
    return file && is_cached_for_file(caller, file, BH_EXECUTE);
}

static __always_inline enum bh_reason check_mmap_file(const __u64 *arguments, struct request *request) {
    struct file *file = ARGUMENT(struct file *, 0); // the verifier forgets the hook's null check
    return file ? check_open_file(request, file, BH_OP_MMAP, BH_EXECUTE) : BH_ALLOWED;
}

SEC("lsm/mmap_file")
int on_mmap_file(const __u64 *arguments) {
    return arguments[0] && (arguments[2] & PROT_EXEC) ? enforce(arguments, mmap_fast_path, check_mmap_file) : 0;
}

// A mapping of an overlayfs file holds the layer's file, which remembers the overlay's path.
static __always_inline enum bh_reason check_file_mprotect(const __u64 *arguments, struct request *request) {
    struct file *file = READ(ARGUMENT(struct vm_area_struct *, 0), vm_file);
    if (!file) {
        return BH_ALLOWED;
    }
    const struct path *path = &file->f_path;
    struct mount *mount = path_of(path).mount;
    if (HAS_FIELD(struct backing_file, user_path) && !(READ(mount, mnt.mnt_flags) & MNT_INTERNAL) &&
        (long)READ(mount, mnt_ns) == MNT_NS_INTERNAL) {
        path = &((struct backing_file *)file)->user_path;
    }
    return check_path(request, path, BH_OP_MMAP, BH_EXECUTE);
}

SEC("lsm/file_mprotect")
int on_file_mprotect(const __u64 *arguments) {
    return (arguments[2] & PROT_EXEC) ? enforce(arguments, no_fast_path, check_file_mprotect) : 0;
}
