// Syscall programs that the agent runs, for what only the kernel knows for sure. They return an errno.
#pragma once

#include "cgroups.h"
#include "objects.h"
#include "verdict.h"

// Global, because a program's context cannot be handed to helpers. One thread asks at a time.
UNPINNED struct bh_path_query path_query;
UNPINNED struct bh_cgroup_query cgroup_query;
UNPINNED struct bh_peer_query peer_query;
UNPINNED struct bh_verdict_query verdict_query;

// The process that connected to the agent, or null if it has ended. The socket holds its
// `struct pid`, which unlike the number cannot pass to another process.
static __always_inline struct task_struct *peer_of(int fd) {
    struct file *file = file_of(current_task(), fd);
    struct socket *socket = READ(file, private_data);
    return task_of(READ(socket, sk, sk_peer_pid));
}

// A tmpfs with one mount, in another namespace than the agent's, holds no file that the host can reach.
static __always_inline bool could_be_private(struct mount *mount) {
    struct super_block *filesystem = READ(mount, mnt.mnt_sb);
    return READ(filesystem, s_magic) == TMPFS_MAGIC && READ(filesystem, s_active.counter) == 1 &&
           READ(mount, mnt_ns) != mnt_ns_of(current_task());
}

static __always_inline __u64 serial_of(struct dentry *dentry, bool is_private) {
    const __u32 device = READ(dentry, d_sb, s_dev);
    const __u64 next_serial = (state.last_filesystem + 1) | (is_private ? BH_PRIVATE_FILESYSTEM : 0);
    state.last_filesystem += bpf_map_update_elem(&filesystems, &device, &next_serial, BPF_NOEXIST) == 0;
    const __u64 *serial = bpf_map_lookup_elem(&filesystems, &device);
    return serial ? *serial : 0;
}

SEC("lsm/sb_delete")
int on_sb_delete(const __u64 *arguments) {
    const __u32 device = READ((struct super_block *)arguments[0], s_dev);
    bpf_map_delete_elem(&filesystems, &device);
    return 0;
}

// One step up from a descriptor to the namespace's root. agent/kernel/locator.cpp calls this in a loop.
SEC("syscall")
int query_path(void *context) {
    struct bh_path_query *query = &path_query;
    if (!query->dentry) {
        struct task_struct *task = query->peer < 0 ? current_task() : peer_of(query->peer);
        struct file *file = file_of(task, query->fd);
        if (!task || !file) {
            return EBADF;
        }
        struct fs_struct *fs = READ(task, fs);
        const struct mount_path path = path_of(&file->f_path);
        query->dentry = (__u64)path.dentry;
        query->mount = (__u64)path.mount;
        query->process_root = (__u64)path_of(&fs->root).mount;
    }
    struct dentry *dentry = (struct dentry *)query->dentry;
    struct mount *mount = (struct mount *)query->mount;
    query->parent = (__u64)READ(dentry, d_parent);
    query->parent_mount = (__u64)READ(mount, mnt_parent);
    query->mount_point = (__u64)READ(mount, mnt_mountpoint);
    query->is_mount_root = dentry == READ(mount, mnt.mnt_root);
    query->is_disconnected = READ(dentry, d_flags) & DCACHE_DISCONNECTED;
    if (bpf_probe_read_kernel_str(query->name, sizeof(query->name), READ(dentry, d_name.name)) < 0) {
        return EFAULT;
    }
    if (query->parent != query->dentry) {
        return 0;
    }
    const bool is_private = query->claims_private && could_be_private(mount);
    query->top = (struct bh_fs_root){serial_of(dentry, is_private), READ(dentry, d_inode, i_ino)};
    return query->top.filesystem ? 0 : ENOSPC;
}

SEC("syscall")
int query_cgroup(void *context) {
    struct bh_cgroup_query *query = &cgroup_query;
    struct file *file = file_of(current_task(), query->fd);
    if (READ(file, f_path.dentry, d_sb, s_magic) != CGROUP2_SUPER_MAGIC ||
        (READ(file, f_inode, i_mode) & S_IFMT) != S_IFDIR) {
        return ENOTDIR;
    }
    struct kernfs_node *node = READ(file, f_inode, i_private);
    struct cgroup *cgroup = READ(node, priv);
    if (!cgroup) {
        return ENOENT;
    }
    const __u64 id = READ(node, id);
    if (query->action == BH_CGROUP_RETRY) {
        struct bh_binding wanted;
        if (read_binding(&overflowed, &id, &wanted)) {
            record_match(cgroup, wanted.matched, wanted.flags);
            invalidate_subjects();
        }
        return 0;
    }
    if (query->action == BH_CGROUP_MATCH) {
        const bool is_recorded = match_cgroup(cgroup, query->path);
        invalidate_subjects();
        return is_recorded ? 0 : ENOSPC;
    }
    if (query->action == BH_CGROUP_WRITE) {
        struct bh_binding *binding = binding_for(cgroup);
        if (!binding) {
            return READ(cgroup, level) < BH_MAX_CGROUP_LEVEL ? ENOSPC : ELOOP;
        }
        volatile struct bh_binding *fields = binding; // read_binding() reads them in the reverse order
        fields->flags = query->binding.flags;
        fields->rules = query->binding.rules;
        fields->project = query->binding.project;
        fields->matched = query->binding.matched;
        invalidate_subjects();
    }
    const struct bh_binding *binding = bpf_map_lookup_elem(&bindings, &id);
    query->binding = binding ? *binding : (struct bh_binding){};
    identify_cgroup((__u64)cgroup, &query->subject);
    return 0;
}

SEC("syscall")
int query_peer(void *context) {
    struct task_struct *task = peer_of(peer_query.fd);
    struct cgroup *cgroup = cgroup_of(task);
    if (peer_query.through) {
        struct file *file = file_of(task, peer_query.through - 1);
        struct socket *socket = READ(file, private_data);
        struct sock *sock = READ(socket, sk);
        if (READ(file, f_path.dentry, d_sb, s_magic) != SOCKFS_MAGIC || READ(sock, __sk_common.skc_family) != AF_UNIX) {
            return EBADF;
        }
        cgroup = READ((struct unix_sock *)sock, peer, sk_cgrp_data.cgroup);
    }
    if (!task || !cgroup) {
        return ESRCH;
    }
    peer_query.cgroup = READ(cgroup, kn, id);
    peer_query.level = user_ns_level(mnt_ns_of(task));
    if (identify_cgroup((__u64)cgroup, &peer_query.subject) == BH_KIND_LOGIN && !peer_query.through &&
        has_become_root(READ(task, real_cred))) {
        peer_query.subject.kind = BH_KIND_FREE;
    }
    return 0;
}

static __always_inline enum bh_reason check_peers_file(const __u64 *unused, struct request *request) {
    struct file *file = file_of(peer_of(verdict_query.peer), verdict_query.fd);
    return check_path(request, &file->f_path, BH_OP_RECEIVE, (int)verdict_query.need);
}

// The verdict on a file that is open already, whose path may mean nothing outside its workload.
SEC("syscall")
int query_verdict(void *context) {
    struct bh_verdict_query *query = &verdict_query;
    struct task_struct *task = peer_of(query->peer);
    struct file *file = file_of(task, query->fd);
    if (!task || !file) {
        return EBADF;
    }
    struct request request = {.subject = query->subject, .flags = FOR_ANOTHER};
    query->reason = verdict_on(0, &request, check_peers_file);
    query->is_audited = is_audited(&request);
    query->owner = request.verdict.info.owner;
    query->rule = request.verdict.rule;
    query->set = request.verdict.set;
    return 0;
}

// Records the agent's global pid, which the agent cannot know from inside a pid namespace. It runs before any hook is
// attached.
SEC("syscall")
int mark_agent(void *context) {
    state.agent_start_time = READ(current_task(), group_leader, start_time);
    state.agent_pid = READ(current_task(), tgid);
    own_address = as_address(&own_address);
    return 0;
}
