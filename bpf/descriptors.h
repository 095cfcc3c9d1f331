// What a task already holds: its descriptors and its terminals.
#pragma once

#include "subject.h"

struct fd_search {
    struct inode *inode;
    __u32 modes;
    __u32 found;
};

static long try_descriptor(__u32 fd, struct fd_search *search) {
    struct file *file = file_of(current_task(), fd);
    if (!file || READ(file, f_inode) != search->inode) {
        return LOOP_AGAIN;
    }
    // An O_PATH descriptor has neither mode, and counts for nothing.
    const __u32 modes = READ(file, f_mode) & (FMODE_READ | FMODE_WRITE);
    search->found = modes && !(search->modes & ~modes);
    return search->found ? LOOP_END : LOOP_AGAIN;
}

// Whether the task has the inode open with these modes. This is what lets /dev/stdout be opened
// when the launcher's caller pointed it at an undeclared file.
GLOBAL int holds_descriptor(__u64 inode, __u32 modes) {
    struct fd_search search = {(struct inode *)inode, modes};
    const __u32 size = READ(current_task(), files, fdt, max_fds);
    FORGET(search);
    bpf_loop(size < BH_MAX_FDS_SEARCHED ? size : BH_MAX_FDS_SEARCHED, try_descriptor, &search, 0);
    return (int)search.found;
}

static __always_inline __u64 terminal_key(struct dentry *dentry) {
    return (__u64)READ(dentry, d_sb, s_dev) << 32 | READ(dentry, d_inode, i_ino);
}

// A pseudo-terminal that neither controls the task nor was made under its rights.
GLOBAL int is_foreign_terminal(const struct bh_subject *subject, __u64 file) {
    struct dentry *dentry = (struct dentry *)file;
    if (!subject || (READ(dentry, d_inode, i_mode) & S_IFMT) != S_IFCHR ||
        READ(dentry, d_inode, i_rdev) >> 20 != PTY_SLAVE_MAJOR ||
        READ(current_task(), signal, tty, driver_data) == dentry) {
        return false;
    }
    const __u64 key = terminal_key(dentry);
    const struct bh_subject *maker = bpf_map_lookup_elem(&terminals, &key);
    return !maker || !same_rights(subject, maker);
}

SEC("fexit/devpts_pty_new")
int after_terminal_made(void *context) {
    __u64 dentry = 0;
    struct bh_subject maker = {};
    bpf_get_func_ret(context, &dentry);
    identify(0, &maker);
    const __u64 key = terminal_key((struct dentry *)dentry);
    bpf_map_update_elem(&terminals, &key, &maker, BPF_ANY);
    return 0;
}
