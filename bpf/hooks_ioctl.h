// Hooks on ioctl. Many commands change a file through a read-only descriptor, given ownership.
#pragma once

#include "hook.h"
#include "ioctls.h"
#include "objects.h"

static __always_inline bool types_into_terminal(__u32 request) {
    return request == BH_COMMAND('T', 0x12) || request == BH_COMMAND('T', 0x1c); // TIOCSTI, TIOCLINUX
}

CHECK(ioctl) {
    struct file *file = ARGUMENT(struct file *, 0);
    const __u32 request = ARGUMENT(__u32, 1);
    const __u32 type = READ(file, f_inode, i_mode) & S_IFMT;
    const bool is_stored = type == S_IFREG || type == S_IFDIR;
    const enum bh_ioctl kind = bh_ioctl_kind(READ(file, f_path.dentry, d_sb, s_magic), request);
    if (is_stored ? kind == BH_IOCTL_REACHES_FURTHER : type == S_IFCHR && types_into_terminal(request)) {
        call->place = place_of(&file->f_path);
        call->operation = BH_OP_IOCTL;
        return is_bound(&call->subject) ? BH_ESCAPE : BH_ALLOWED;
    }
    const bool needs_rights = is_stored && !(READ(file, f_mode) & FMODE_WRITE) && kind != BH_IOCTL_READS;
    return needs_rights ? judge_file(call, file, BH_OP_IOCTL, BH_WRITE) : BH_ALLOWED;
}

SHORTCUT(ioctl) {
    return bh_reads_everywhere(ARGUMENT(__u32, 1)) && !types_into_terminal(ARGUMENT(__u32, 1));
}
PROGRAM(file_ioctl, true, ioctl, ioctl)
PROGRAM(file_ioctl_compat, true, ioctl, ioctl)
