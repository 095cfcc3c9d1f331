// Hooks on metadata. Reading it takes no right, so only rule 1 applies.
#pragma once

#include "hook.h"
#include "objects.h"

CHECK(path_chmod) {
    return decide_path(call, ARGUMENT(struct path *, 0), BH_OP_CHMOD, BH_WRITE);
}
HOOK(path_chmod)

CHECK(path_chown) {
    return decide_path(call, ARGUMENT(struct path *, 0), BH_OP_CHOWN, BH_WRITE);
}
HOOK(path_chown)

// Only utimes has no path hook. Mode, owner and size were checked before they came here.
CHECK(inode_setattr) {
    const volatile __u64 *in_place = arguments; // the verifier takes only constant offsets here
    struct dentry *dentry = (struct dentry *)in_place[0];
    struct iattr *change = (struct iattr *)in_place[1];
    if (setattr_has_idmap) {
        dentry = (struct dentry *)change;
        change = (struct iattr *)in_place[2];
    }
    return (READ(change, ia_valid) & (ATTR_TIMES_SET | ATTR_TOUCH)) &&
           decide_dentry(call, dentry, BH_OP_UTIMES, BH_WRITE);
}
HOOK(inode_setattr)

CHECK(write_attribute) {
    return decide_dentry(call, ARGUMENT(struct dentry *, 1), BH_OP_SETXATTR, BH_WRITE);
}
HOOK_IF(inode_setxattr, true, write_attribute)
HOOK_IF(inode_removexattr, true, write_attribute)
HOOK_IF(inode_set_acl, true, write_attribute)
HOOK_IF(inode_remove_acl, true, write_attribute)

// `ls -l` reads labels and ACLs wherever it may stat, but user attributes are contents.
CHECK(inode_getxattr) {
    char prefix[6];
    bpf_probe_read_kernel_str(prefix, sizeof(prefix), ARGUMENT(char *, 1));
    const bool is_contents = bpf_strncmp(prefix, sizeof(prefix), "user.") == 0;
    call->flags |= MAY_BE_HELD;
    return decide_dentry(call, ARGUMENT(struct dentry *, 0), BH_OP_GETXATTR, is_contents ? BH_READ : 0);
}
HOOK(inode_getxattr)

CHECK(inode_listxattr) {
    return decide_dentry(call, ARGUMENT(struct dentry *, 0), BH_OP_GETXATTR, 0);
}
HOOK(inode_listxattr)

CHECK(inode_get_acl) {
    return decide_dentry(call, ARGUMENT(struct dentry *, 1), BH_OP_GETXATTR, 0);
}
HOOK(inode_get_acl)

CHECK(inode_getattr) {
    call->flags |= MAY_BE_HELD;
    return decide_path(call, ARGUMENT(struct path *, 0), BH_OP_STAT, 0);
}
HOOK(inode_getattr)

CHECK(sb_statfs) {
    call->flags |= MAY_BE_HELD;
    return decide_dentry(call, ARGUMENT(struct dentry *, 0), BH_OP_STAT, 0);
}
HOOK(sb_statfs)

CHECK(inode_readlink) {
    return decide_dentry(call, ARGUMENT(struct dentry *, 0), BH_OP_READLINK, 0);
}
HOOK(inode_readlink)

// A watch lists names as they come and go.
CHECK(path_notify) {
    call->flags |= MAY_BE_HELD;
    return decide_path(call, ARGUMENT(struct path *, 0), BH_OP_WATCH, BH_READ);
}
HOOK(path_notify)
