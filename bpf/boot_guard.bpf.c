// Keeps pods out of the directories that hold projects' roots, from a node's boot until the agent enforces.
// It is a program apart, since the volume may not be mounted yet, and the agent's libraries are in its image.
// It leaves out kernel.h, whose variables Debian 12's bpftool cannot put into a light skeleton.
#include <asm-generic/errno.h>
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "boot_guard.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
// clang-format off
struct hlist_node { struct hlist_node *next; };
struct hlist_head { struct hlist_node *first; };
struct qstr { const unsigned char *name; };
struct file_system_type { const char *name; };
struct super_block { __u32 s_dev; struct file_system_type *s_type; };
struct inode { struct super_block *i_sb; struct hlist_head i_dentry; };
struct dentry { struct dentry *d_parent; struct qstr d_name; union { struct hlist_node d_alias; } d_u; };
struct dentry___7_1 { struct hlist_node d_alias; };
struct kernfs_node { const char *name; };
struct cgroup { int level; struct kernfs_node *kn; struct cgroup *ancestors[1]; };
struct css_set { struct cgroup *dfl_cgrp; };
struct user_namespace { int level; };
struct cred { struct { __u32 low; } cap_effective; struct user_namespace *user_ns; };
struct task_struct { const struct cred *real_cred; struct css_set *cgroups; };
// clang-format on
#pragma clang attribute pop

#define READ BPF_CORE_READ

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, BH_BOOT_MAX_ENTRIES);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(struct bh_closed_directory));
    __uint(value_size, 1);
} closed SEC(".maps");

// The filesystems that the node itself runs from, which are never closed as a whole.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 64);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, 1);
} system_devices SEC(".maps");

enum { CAP_SYS_ADMIN = 21, MAX_POD_LEVEL = 8, CGROUP_NAME_SIZE = 64 };

static __always_inline bool is_kubepods(const char *text) {
    return text[0] == 'k' && text[1] == 'u' && text[2] == 'b' && text[3] == 'e' && text[4] == 'p' && text[5] == 'o' &&
           text[6] == 'd' && text[7] == 's';
}

// As kubernetes::top_of_pods() has it: kubepods, kubepods.slice, or ROOT-kubepods.slice.
static __always_inline bool is_top_of_pods(struct cgroup *cgroup) {
    char name[CGROUP_NAME_SIZE] = {};
    const char *text = READ(cgroup, kn, name);
    const long size = bpf_probe_read_kernel_str(name, sizeof(name), text);
    if (size > (long)sizeof("kubepods.slice") && !is_kubepods(name)) {
        bpf_probe_read_kernel(name, sizeof("kubepods"), text + size - sizeof("kubepods.slice"));
    }
    return is_kubepods(name);
}

static __always_inline bool is_in_pod(struct task_struct *task) {
    struct cgroup *own = READ(task, cgroups, dfl_cgrp);
    const int own_level = READ(own, level);
    struct cgroup **ancestors = __builtin_preserve_access_index(&own->ancestors[0]);
    for (int level = 1; level <= MAX_POD_LEVEL && level < own_level; level++) {
        struct cgroup *ancestor = 0;
        bpf_probe_read_kernel((void *)&ancestor, sizeof(void *), (const void *)(ancestors + level));
        if (is_top_of_pods(ancestor)) {
            return true;
        }
    }
    return false;
}

// The runtime as it mounts a volume, a volume's driver and the agent. Each could remove this program anyway.
static __always_inline bool is_nodes_administrator(struct task_struct *task) {
    const struct cred *cred = READ(task, real_cred);
    __u32 capabilities = 0;
    bpf_core_read(&capabilities, sizeof(capabilities), &cred->cap_effective);
    return (capabilities >> CAP_SYS_ADMIN & 1) && READ(cred, user_ns, level) == 0;
}

static __always_inline struct dentry *first_dentry_of(struct inode *inode) {
    char *alias = (char *)READ(inode, i_dentry.first);
    const __u32 offset = bpf_core_field_exists(struct dentry___7_1, d_alias)
                             ? bpf_core_field_offset(struct dentry___7_1, d_alias)
                             : bpf_core_field_offset(struct dentry, d_u.d_alias);
    return alias ? (struct dentry *)(alias - offset) : 0;
}

static __always_inline __u32 depth_of(struct dentry *dentry) {
    __u32 depth = 0;
    for (struct dentry *parent = 0; depth <= BH_BOOT_MAX_DEPTH; depth++, dentry = parent) {
        parent = READ(dentry, d_parent);
        if (parent == dentry) {
            break;
        }
    }
    return depth;
}

__attribute__((noinline)) int is_closed_directory(__u64 type, __u64 name, __u32 depth) {
    struct bh_closed_directory directory = {.depth = depth};
    bpf_probe_read_kernel_str(directory.type, sizeof(directory.type), (const void *)type);
    if (depth) {
        bpf_probe_read_kernel_str(directory.name, sizeof(directory.name), (const void *)name);
    }
    return bpf_map_lookup_elem(&closed, &directory) != 0;
}

// What lies too deep to tell counts as closed.
static __always_inline bool is_closed(struct inode *inode) {
    struct super_block *filesystem = READ(inode, i_sb);
    const __u64 type = (__u64)READ(filesystem, s_type, name);
    const __u32 device = READ(filesystem, s_dev);
    if (is_closed_directory(type, 0, 0) && !bpf_map_lookup_elem(&system_devices, &device)) {
        return true;
    }
    struct dentry *dentry = first_dentry_of(inode);
    if (!dentry) {
        return false;
    }
    const __u32 depth = depth_of(dentry);
    for (__u32 step = 0; step < BH_BOOT_MAX_DEPTH && step < depth; step++) {
        if (is_closed_directory(type, (__u64)READ(dentry, d_name.name), depth - step)) {
            return true;
        }
        dentry = READ(dentry, d_parent);
    }
    return depth > BH_BOOT_MAX_DEPTH;
}

// Every open passes here, and so does every directory on the way to a name.
SEC("lsm/inode_permission")
int guard_at_boot(const __u64 *arguments) {
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    return is_in_pod(task) && !is_nodes_administrator(task) && is_closed((struct inode *)arguments[0]) ? -EACCES : 0;
}

char LICENSE[] SEC("license") = "GPL";
