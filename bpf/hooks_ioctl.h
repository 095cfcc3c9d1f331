// Hooks on ioctl. Many commands change a file through a read-only descriptor, given ownership.
#pragma once

#include "ioctls.h"
#include "objects.h"
#include "verdict.h"

static __always_inline bool types_into_terminal(__u32 command) {
    return command == BH_COMMAND('T', 0x12) || command == BH_COMMAND('T', 0x1c); // TIOCSTI, TIOCLINUX
}

static __always_inline enum bh_reason check_ioctl(const __u64 *arguments, struct request *request) {
    struct file *file = ARGUMENT(struct file *, 0);
    const __u32 command = ARGUMENT(__u32, 1);
    const __u32 type = READ(file, f_inode, i_mode) & S_IFMT;
    const bool is_file_or_dir = type == S_IFREG || type == S_IFDIR;
    const enum bh_ioctl kind = bh_ioctl_kind(READ(file, f_path.dentry, d_sb, s_magic), command);
    if (is_file_or_dir ? kind == BH_IOCTL_AFFECTS_OTHERS : type == S_IFCHR && types_into_terminal(command)) {
        request->path = path_of(&file->f_path);
        request->operation = BH_OP_IOCTL;
        return is_confined(&request->subject) ? BH_ESCAPE : BH_ALLOWED;
    }
    const bool needs_rights = is_file_or_dir && !(READ(file, f_mode) & FMODE_WRITE) && kind != BH_IOCTL_READS;
    return needs_rights ? check_open_file(request, file, BH_OP_IOCTL, BH_WRITE) : BH_ALLOWED;
}

static __always_inline bool ioctl_fast_path(const __u64 *arguments, struct caller caller) {
    return bh_reads_everywhere(ARGUMENT(__u32, 1)) && !types_into_terminal(ARGUMENT(__u32, 1));
}

SEC("lsm/file_ioctl")
int on_file_ioctl(const __u64 *arguments) {
    return enforce(arguments, ioctl_fast_path, check_ioctl);
}

SEC("lsm/file_ioctl_compat")
int on_file_ioctl_compat(const __u64 *arguments) {
    return enforce(arguments, ioctl_fast_path, check_ioctl);
}
