// Rule 6, against escapes from confinement, where it concerns a file. hooks_escape.h has the other escapes.
#pragma once

#include "descriptors.h"
#include "request.h"

// Whether changing the file would change a cgroup, a BPF object or the agent.
static __always_inline bool is_control_file(struct dentry *file, struct path_info info) {
    const unsigned long magic = READ(file, d_sb, s_magic);
    return magic == CGROUP2_SUPER_MAGIC || magic == CGROUP_SUPER_MAGIC || magic == BPF_FS_MAGIC ||
           (info.edge_flags & BH_EDGE_AGENT_FILE);
}

static __always_inline bool acts_as_root(void) {
    const struct cred *cred = READ(current_task(), cred);
    return !READ(cred, euid.val) || !READ(cred, fsuid.val);
}

// A procfs or sysfs that the workload mounted still exposes the host's settings. Uid 0 changes those with no
// capability, and udev gives some files of /sys to users.
static __always_inline bool is_own_proc_or_sysfs(const struct request *request) {
    struct dentry *file = request->path.dentry;
    if (!(request->flags & IN_OWN_FILESYSTEM)) {
        return false;
    }
    const unsigned long magic = READ(file, d_sb, s_magic);
    return magic == PROC_SUPER_MAGIC || magic == SYSFS_MAGIC;
}

static __always_inline bool is_in_sysfs(struct dentry *file) {
    return READ(file, d_sb, s_magic) == SYSFS_MAGIC;
}

static __always_inline bool opens_block_device(const struct request *request) {
    struct dentry *file = request->path.dentry;
    return (request->operation == BH_OP_OPEN || request->operation == BH_OP_RECEIVE) &&
           (READ(file, d_inode, i_mode) & S_IFMT) == S_IFBLK;
}

// `systemd --user` needs them. Unix gives a user only cgroups that are a login's too.
static __always_inline bool is_logins_cgroup_file(const struct request *request) {
    struct dentry *file = request->path.dentry;
    return request->subject.kind == BH_KIND_LOGIN && READ(file, d_sb, s_magic) == CGROUP2_SUPER_MAGIC;
}

static __always_inline bool is_escape(const struct request *request, struct path_info info) {
    if ((request->need & BH_WRITE) && is_control_file(request->path.dentry, info) && is_confined(&request->subject) &&
        !is_logins_cgroup_file(request)) {
        return true;
    }
    if ((request->need & BH_WRITE) && is_own_proc_or_sysfs(request) &&
        (acts_as_root() || is_in_sysfs(request->path.dentry))) {
        return true;
    }
    return (is_confined(&request->subject) && (info.edge_flags & BH_EDGE_AGENT_STATE)) ||
           (is_bound(&request->subject) && info.is_unlisted && opens_block_device(request));
}

// For a request that the rule sets allow.
__global_subprog enum bh_reason check_ways_out(const struct request *request) {
    if (!request || is_escape(request, request->verdict.info)) {
        return BH_ESCAPE;
    }
    const bool is_others_terminal =
        request->verdict.info.own_terminals_only && is_foreign_terminal(&request->subject, (__u64)request->path.dentry);
    return is_others_terminal ? BH_UNDECLARED : BH_ALLOWED;
}
