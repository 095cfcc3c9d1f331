// Makes a foreign tree fail at traversal, so that nothing in it is known to exist. The same hook
// makes access(2) agree with open.
//
// inode_permission runs for every component of every path on the node. A lookup can enter a
// foreign tree only by a jump (its start, a mount, a link) or by a root's name, so all other steps
// return at once. Contents never depend on these shortcuts: the other hooks always walk.
#pragma once

#include "hook.h"
#include "objects.h"

static __always_inline bool passes_filter(struct dentry *dentry, bool partition) {
    const __u32 length = dentry->d_name.len;
    const __u32 slot = bh_filter_slot(first_bytes_of_name(dentry, length), length, partition);
    return name_filter[(slot / 8) % sizeof(name_filter)] & (1 << (slot % 8));
}

static __always_inline bool may_enter_root(struct nameidata *lookup) {
    struct dentry *dentry = lookup->path.dentry;
    if (lookup->state & ND_JUMPED) {
        return last_type_of(lookup) != LAST_DOTDOT;
    }
    return passes_filter(dentry, false) || (has_partitions && passes_filter(dentry->d_parent, true));
}

// A lookup does not know what it is for, but the system call does.
static __always_inline int current_operation(void) {
    if (READ(current_task(), flags) & PF_IO_WORKER) {
        return BH_OP_TRAVERSE;
    }
    __u64 number = current_system_call();
    barrier_var(number);
    return number < BH_SYSCALLS ? operation_of_syscall[number] : BH_OP_TRAVERSE;
}

// What an open would need, for the modes that access(2) asks about. Nothing where the answer must go by the mode alone.
static __always_inline int need_of_access(struct dentry *dentry, __u32 mask) {
    struct inode *inode = READ(dentry, d_inode);
    struct task_struct *task = current_task();
    const struct cred *cred = READ(task, cred);
    // Overlayfs asks about its layer with the credentials of whoever mounted it. access(2) marks those that it borrows,
    // but NFS clears the mark when it asks its server.
    const bool is_of_layer = cred != READ(task, real_cred) && has_sys_admin(cred) && !READ(cred, non_rcu);
    // The hook is not told which name was meant. NFS may keep an outdated dentry of the only one.
    const bool has_several_names = READ(inode, i_nlink) > 1 && READ(inode, i_dentry.first, next);
    const __u32 type = READ(inode, i_mode) & S_IFMT;
    if (is_of_layer || has_several_names || type == S_IFSOCK || type == S_IFLNK) {
        return 0;
    }
    return ((mask & MAY_READ) ? BH_READ : 0) | ((mask & MAY_WRITE) ? BH_WRITE : 0) |
           ((mask & MAY_EXEC) && type != S_IFDIR ? BH_READ | BH_EXECUTE : 0);
}

// For a check that is no step of a lookup. A function of its own, since the hook has no stack to spare.
GLOBAL int describe_permission(struct call *call, __u64 inode, __u32 mask) {
    if (!call) {
        return 0;
    }
    call->place = place_of_inode((struct inode *)inode);
    call->flags = (mask & (MAY_ACCESS | MAY_CHDIR)) ? 0 : OWNERSHIP_ONLY; // or it is a write to a layer
    call->need = (mask & MAY_ACCESS) ? need_of_access(call->place.dentry, mask) : 0;
    if (call->need) {
        call->operation = BH_OP_OPEN;
        call->flags |= MAY_BE_HELD;
    }
    return 0;
}

// The arguments are read again where they are needed, which keeps them off the stack.
static __always_inline int judge_traversal(const volatile __u64 *arguments, struct nameidata *lookup, bool in_lookup) {
    struct call call;
    const struct asker asker = {current_cgroup_id(), &call};
    if (in_lookup && (recall(asker, lookup->path.dentry, lookup->path.mnt) & CACHED_PASSABLE)) {
        return 0;
    }
    call = (struct call){};
    // In audit mode the call goes on, and its own hook records it.
    if (!identify(0, &call.subject) || (call.subject.flags & (BH_AUDIT | BH_KEPT_APART)) == BH_AUDIT) {
        return 0;
    }
    if (in_lookup) {
        call.place = place_of(&lookup->path);
        call.flags = IN_LOOKUP;
    } else {
        describe_permission(&call, as_address(ARGUMENT(void *, 0)), ARGUMENT(__u32, 1));
    }
    begin_with_ownership(&call);
    const enum bh_reason reason = in_lookup ? judge_place(&call) : judge_unmounted(&call);
    if (!reason || (reason != BH_CROSS_PROJECT && !call.need)) {
        return 0;
    }
    // A lockless lookup may be repeated. The kernel asks again with references held.
    if (ARGUMENT(__u32, 1) & MAY_NOT_BLOCK) {
        return -ECHILD;
    }
    call.operation = call.need ? BH_OP_STAT : current_operation();
    return refuse(&call, reason);
}

SEC("lsm/inode_permission")
int on_inode_permission(const __u64 *arguments) {
    struct task_struct *task = bpf_get_current_task_btf();
    if (is_known_free(cgroup_id_of(task))) {
        return 0;
    }
    struct nameidata *lookup = task->nameidata;
    const __u32 mask = ARGUMENT(__u32, 1);
    const bool may_enter = lookup && may_enter_root(lookup);
    if (!may_enter && !(mask & (MAY_ACCESS | MAY_CHDIR | MAY_WRITE))) { // most calls, so before any other read
        return 0;
    }
    const bool in_lookup = lookup && lookup->path.dentry->d_inode == ARGUMENT(struct inode *, 0);
    // access and chdir have no other hook, and neither has overlayfs's write to its upper layer.
    const bool matters =
        in_lookup ? may_enter
                  : (mask & (MAY_ACCESS | MAY_CHDIR)) || ((mask & MAY_WRITE) && task->cred != task->real_cred);
    return matters ? judge_traversal(arguments, lookup, in_lookup) : 0;
}

// Attached instead of the above under `conceal: false`, as a link's target is its contents.
SEC("lsm/inode_follow_link")
int on_inode_follow_link(const __u64 *arguments) {
    if (is_known_free(current_cgroup_id())) {
        return 0;
    }
    struct call call = {};
    if (!identify(0, &call.subject)) {
        return 0;
    }
    begin_with_ownership(&call);
    const enum bh_reason reason = judge_dentry(&call, ARGUMENT(struct dentry *, 0), BH_OP_READLINK, 0);
    if (!reason) {
        return 0;
    }
    return ARGUMENT(__u8, 2) ? -ECHILD : refuse(&call, reason); // a lockless lookup, as above
}
