// Hooks on metadata. Reading it takes no right, so only rule 1 applies.
#pragma once

#include "neighbours.h"
#include "objects.h"
#include "verdict.h"

// Character devices skip the cache: another workload's terminal is the one device whose metadata has a rule of its own.
static __always_inline bool is_change_cached(struct caller caller, struct dentry *dentry, struct vfsmount *mount) {
    const struct inode *inode = dentry->d_inode;
    return inode && (inode->i_mode & S_IFMT) != S_IFCHR && is_cached_for(caller, dentry, mount, BH_WRITE);
}

static __always_inline bool change_fast_path(const __u64 *arguments, struct caller caller) {
    const struct path *path = ARGUMENT(struct path *, 0);
    return is_change_cached(caller, path->dentry, path->mnt);
}

static __always_inline enum bh_reason check_path_chmod(const __u64 *arguments, struct request *request) {
    return check_path(request, ARGUMENT(struct path *, 0), BH_OP_CHMOD, BH_WRITE);
}

SEC("lsm/path_chmod")
int on_path_chmod(const __u64 *arguments) {
    return enforce(arguments, change_fast_path, check_path_chmod);
}

static __always_inline enum bh_reason check_path_chown(const __u64 *arguments, struct request *request) {
    return check_path(request, ARGUMENT(struct path *, 0), BH_OP_CHOWN, BH_WRITE);
}

SEC("lsm/path_chown")
int on_path_chown(const __u64 *arguments) {
    return enforce(arguments, change_fast_path, check_path_chown);
}

const volatile __u32 setattr_has_idmap;

// Linux 6.9 put an argument in front. The verifier takes only constant offsets here.
static __always_inline void *setattr_argument(const volatile __u64 *arguments, int index) {
    __u64 argument = arguments[index];
    if (setattr_has_idmap) {
        argument = arguments[index + 1];
    }
    return (void *)argument;
}

// Only utimes has no path hook. Mode, owner and size were checked before they came here.
static __always_inline bool sets_times(const struct iattr *change) {
    return change->ia_valid & (ATTR_TIMES_SET | ATTR_TOUCH);
}

static __always_inline bool times_fast_path(const __u64 *arguments, struct caller caller) {
    return !sets_times(setattr_argument(arguments, 1)) || is_change_cached(caller, setattr_argument(arguments, 0), 0);
}

static __always_inline enum bh_reason check_times(const __u64 *arguments, struct request *request) {
    return check_dentry(request, setattr_argument(arguments, 0), BH_OP_UTIMES, BH_WRITE);
}

static __always_inline int change_by_maker(const __u64 *arguments, struct request *request) {
    const bool truncates = ((struct iattr *)setattr_argument(arguments, 1))->ia_valid & ATTR_SIZE;
    struct dentry *file = setattr_argument(arguments, 0);
    return check_ipc_file(request, file, file->d_inode, truncates ? BH_OP_TRUNCATE : BH_OP_CHMOD);
}

SEC("lsm/inode_setattr")
int on_inode_setattr(const __u64 *arguments) {
    return enforce_with_maker(arguments, change_by_maker, times_fast_path, check_times);
}

static __always_inline enum bh_reason check_write_attribute(const __u64 *arguments, struct request *request) {
    return check_dentry(request, ARGUMENT(struct dentry *, 1), BH_OP_SETXATTR, BH_WRITE);
}

SEC("lsm/inode_setxattr")
int on_inode_setxattr(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_write_attribute);
}

SEC("lsm/inode_removexattr")
int on_inode_removexattr(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_write_attribute);
}

SEC("lsm/inode_set_acl")
int on_inode_set_acl(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_write_attribute);
}

SEC("lsm/inode_remove_acl")
int on_inode_remove_acl(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_write_attribute);
}

// Inode flags and quota project ids, by file_setattr(2). Their ioctls come here too, having passed file_ioctl.
static __always_inline enum bh_reason check_inode_file_setattr(const __u64 *arguments, struct request *request) {
    request->flags |= MAY_HAVE_FD;
    return check_dentry(request, ARGUMENT(struct dentry *, 0), BH_OP_SETXATTR, BH_WRITE);
}

SEC("lsm/inode_file_setattr")
int on_inode_file_setattr(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_inode_file_setattr);
}

static __always_inline enum bh_reason check_inode_file_getattr(const __u64 *arguments, struct request *request) {
    request->flags |= MAY_HAVE_FD;
    return check_dentry(request, ARGUMENT(struct dentry *, 0), BH_OP_GETXATTR, 0);
}

SEC("lsm/inode_file_getattr")
int on_inode_file_getattr(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_inode_file_getattr);
}

// `ls -l` reads labels and ACLs wherever it may stat, but user attributes are contents.
static __always_inline enum bh_reason check_inode_getxattr(const __u64 *arguments, struct request *request) {
    char prefix[6];
    bpf_probe_read_kernel_str(prefix, sizeof(prefix), ARGUMENT(char *, 1));
    const bool is_contents = bpf_strncmp(prefix, sizeof(prefix), "user.") == 0;
    request->flags |= MAY_HAVE_FD;
    return check_dentry(request, ARGUMENT(struct dentry *, 0), BH_OP_GETXATTR, is_contents ? BH_READ : 0);
}

SEC("lsm/inode_getxattr")
int on_inode_getxattr(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_inode_getxattr);
}

static __always_inline enum bh_reason check_inode_listxattr(const __u64 *arguments, struct request *request) {
    return check_dentry(request, ARGUMENT(struct dentry *, 0), BH_OP_GETXATTR, 0);
}

SEC("lsm/inode_listxattr")
int on_inode_listxattr(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_inode_listxattr);
}

static __always_inline enum bh_reason check_inode_get_acl(const __u64 *arguments, struct request *request) {
    return check_dentry(request, ARGUMENT(struct dentry *, 1), BH_OP_GETXATTR, 0);
}

SEC("lsm/inode_get_acl")
int on_inode_get_acl(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_inode_get_acl);
}

static __always_inline bool stat_fast_path(const __u64 *arguments, struct caller caller) {
    return is_cached_for_path(caller, ARGUMENT(struct path *, 0), CACHED_VISIBLE);
}

static __always_inline enum bh_reason check_inode_getattr(const __u64 *arguments, struct request *request) {
    request->flags |= MAY_HAVE_FD;
    return check_path(request, ARGUMENT(struct path *, 0), BH_OP_STAT, 0);
}

static __always_inline int stat_by_maker(const __u64 *arguments, struct request *request) {
    return check_process_file(request, ARGUMENT(struct path *, 0)->dentry);
}

SEC("lsm/inode_getattr")
int on_inode_getattr(const __u64 *arguments) {
    return enforce_with_maker(arguments, stat_by_maker, stat_fast_path, check_inode_getattr);
}

static __always_inline enum bh_reason check_sb_statfs(const __u64 *arguments, struct request *request) {
    request->flags |= MAY_HAVE_FD;
    return check_dentry(request, ARGUMENT(struct dentry *, 0), BH_OP_STAT, 0);
}

SEC("lsm/sb_statfs")
int on_sb_statfs(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_sb_statfs);
}

static __always_inline bool readlink_fast_path(const __u64 *arguments, struct caller caller) {
    return is_cached_for(caller, ARGUMENT(struct dentry *, 0), 0, CACHED_VISIBLE);
}

static __always_inline enum bh_reason check_inode_readlink(const __u64 *arguments, struct request *request) {
    return check_dentry(request, ARGUMENT(struct dentry *, 0), BH_OP_READLINK, 0);
}

SEC("lsm/inode_readlink")
int on_inode_readlink(const __u64 *arguments) {
    return enforce(arguments, readlink_fast_path, check_inode_readlink);
}

// An inotify or fanotify watch reveals a directory's entries, so it needs the right to read.
static __always_inline enum bh_reason check_path_notify(const __u64 *arguments, struct request *request) {
    request->flags |= MAY_HAVE_FD;
    return check_path(request, ARGUMENT(struct path *, 0), BH_OP_WATCH, BH_READ);
}

SEC("lsm/path_notify")
int on_path_notify(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_path_notify);
}
