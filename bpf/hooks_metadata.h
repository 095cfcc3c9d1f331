// Hooks on metadata. Reading it takes no right, so only rule 1 applies.
#pragma once

#include "hook.h"
#include "objects.h"

// Another's terminal is the one device whose metadata has a rule of its own.
static __always_inline bool recalls_change(struct asker asker, struct dentry *dentry, struct vfsmount *mount) {
    const struct inode *inode = dentry->d_inode;
    return inode && (inode->i_mode & S_IFMT) != S_IFCHR && recalls_for(asker, dentry, mount, BH_WRITE);
}

SHORTCUT(change) {
    const struct path *path = ARGUMENT(struct path *, 0);
    return recalls_change(asker, path->dentry, path->mnt);
}

CHECK(path_chmod) {
    return judge_path(call, ARGUMENT(struct path *, 0), BH_OP_CHMOD, BH_WRITE);
}
QUICK_HOOK(path_chmod, change)

CHECK(path_chown) {
    return judge_path(call, ARGUMENT(struct path *, 0), BH_OP_CHOWN, BH_WRITE);
}
QUICK_HOOK(path_chown, change)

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

SHORTCUT(times) {
    return recalls_change(asker, setattr_argument(arguments, 0), 0);
}

CHECK(times) {
    return judge_dentry(call, setattr_argument(arguments, 0), BH_OP_UTIMES, BH_WRITE);
}
PROGRAM(inode_setattr, sets_times(setattr_argument(arguments, 1)), times, times)

CHECK(write_attribute) {
    return judge_dentry(call, ARGUMENT(struct dentry *, 1), BH_OP_SETXATTR, BH_WRITE);
}
HOOK_IF(inode_setxattr, true, write_attribute)
HOOK_IF(inode_removexattr, true, write_attribute)
HOOK_IF(inode_set_acl, true, write_attribute)
HOOK_IF(inode_remove_acl, true, write_attribute)

// Flags and project ids, by file_setattr(2). Their ioctls have been here before, and pass again.
CHECK(inode_file_setattr) {
    call->flags |= MAY_BE_HELD;
    return judge_dentry(call, ARGUMENT(struct dentry *, 0), BH_OP_SETXATTR, BH_WRITE);
}
HOOK(inode_file_setattr)

CHECK(inode_file_getattr) {
    call->flags |= MAY_BE_HELD;
    return judge_dentry(call, ARGUMENT(struct dentry *, 0), BH_OP_GETXATTR, 0);
}
HOOK(inode_file_getattr)

// `ls -l` reads labels and ACLs wherever it may stat, but user attributes are contents.
CHECK(inode_getxattr) {
    char prefix[6];
    bpf_probe_read_kernel_str(prefix, sizeof(prefix), ARGUMENT(char *, 1));
    const bool is_contents = bpf_strncmp(prefix, sizeof(prefix), "user.") == 0;
    call->flags |= MAY_BE_HELD;
    return judge_dentry(call, ARGUMENT(struct dentry *, 0), BH_OP_GETXATTR, is_contents ? BH_READ : 0);
}
HOOK(inode_getxattr)

CHECK(inode_listxattr) {
    return judge_dentry(call, ARGUMENT(struct dentry *, 0), BH_OP_GETXATTR, 0);
}
HOOK(inode_listxattr)

CHECK(inode_get_acl) {
    return judge_dentry(call, ARGUMENT(struct dentry *, 1), BH_OP_GETXATTR, 0);
}
HOOK(inode_get_acl)

SHORTCUT(stat) {
    return recalls_for_path(asker, ARGUMENT(struct path *, 0), CACHED_VISIBLE);
}

CHECK(inode_getattr) {
    call->flags |= MAY_BE_HELD;
    return judge_path(call, ARGUMENT(struct path *, 0), BH_OP_STAT, 0);
}
QUICK_HOOK(inode_getattr, stat)

CHECK(sb_statfs) {
    call->flags |= MAY_BE_HELD;
    return judge_dentry(call, ARGUMENT(struct dentry *, 0), BH_OP_STAT, 0);
}
HOOK(sb_statfs)

SHORTCUT(readlink) {
    return recalls_for(asker, ARGUMENT(struct dentry *, 0), 0, CACHED_VISIBLE);
}

CHECK(inode_readlink) {
    return judge_dentry(call, ARGUMENT(struct dentry *, 0), BH_OP_READLINK, 0);
}
QUICK_HOOK(inode_readlink, readlink)

// A watch lists names as they come and go.
CHECK(path_notify) {
    call->flags |= MAY_BE_HELD;
    return judge_path(call, ARGUMENT(struct path *, 0), BH_OP_WATCH, BH_READ);
}
HOOK(path_notify)
