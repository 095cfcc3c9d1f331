// Hooks on ioctl. Many commands change a file through a read-only descriptor, given ownership.
#pragma once

#include "hook.h"
#include "objects.h"

// A command's type and number. Its size differs in 32-bit programs, and its direction bits lie.
#define COMMAND(type, number) ((type) << 8 | (number))

enum { BTRFS = 0x94 };

static __always_inline bool only_reads(__u32 request) {
    switch (request & 0xffff) {
    case COMMAND(0, 1):      // FIBMAP
    case COMMAND(0, 2):      // FIGETBSZ
    case COMMAND('f', 1):    // FS_IOC_GETFLAGS
    case COMMAND('f', 3):    // EXT4_IOC_GETVERSION
    case COMMAND('f', 11):   // FS_IOC_FIEMAP
    case COMMAND('f', 22):   // FS_IOC_GET_ENCRYPTION_POLICY_EX
    case COMMAND('f', 21):   // FS_IOC_GET_ENCRYPTION_POLICY
    case COMMAND('f', 134):  // FS_IOC_MEASURE_VERITY
    case COMMAND('v', 1):    // FS_IOC_GETVERSION
    case COMMAND('X', 30):   // XFS_IOC_DIOINFO
    case COMMAND('X', 31):   // FS_IOC_FSGETXATTR
    case COMMAND(BTRFS, 49): // FS_IOC_GETFSLABEL
    case COMMAND(0x15, 0):   // FS_IOC_GETFSUUID
        return true;
    default:
        // isatty(), FIONREAD, FIOCLEX and the like, which programs try on any descriptor.
        return (request & 0xffffff00) == COMMAND('T', 0);
    }
}

// Commands that reach files other than the descriptor's own, with no hook for those.
static __always_inline bool reaches_further(__u32 request) {
    switch (request & 0xffff) {
    case COMMAND(BTRFS, 1):  // BTRFS_IOC_SNAP_CREATE copies a subvolume, with other projects' roots
    case COMMAND(BTRFS, 23): // BTRFS_IOC_SNAP_CREATE_V2
    case COMMAND(BTRFS, 15): // BTRFS_IOC_SNAP_DESTROY
    case COMMAND(BTRFS, 63): // BTRFS_IOC_SNAP_DESTROY_V2
        return true;
    default:
        return false;
    }
}

static __always_inline bool types_into_terminal(__u32 request) {
    return request == COMMAND('T', 0x12) || request == COMMAND('T', 0x1c); // TIOCSTI, TIOCLINUX
}

CHECK(ioctl) {
    struct file *file = ARGUMENT(struct file *, 0);
    const __u32 request = ARGUMENT(__u32, 1);
    const __u32 type = READ(file, f_inode, i_mode) & S_IFMT;
    const bool is_stored = type == S_IFREG || type == S_IFDIR;
    if (is_stored ? reaches_further(request) : type == S_IFCHR && types_into_terminal(request)) {
        call->place = place_of(&file->f_path);
        call->operation = BH_OP_IOCTL;
        return is_bound(&call->subject) ? BH_ESCAPE : BH_ALLOWED;
    }
    const bool needs_rights = is_stored && !(READ(file, f_mode) & FMODE_WRITE) && !only_reads(request);
    return needs_rights ? judge_file(call, file, BH_OP_IOCTL, BH_WRITE) : BH_ALLOWED;
}

SHORTCUT(ioctl) {
    return only_reads(ARGUMENT(__u32, 1)) && !types_into_terminal(ARGUMENT(__u32, 1));
}
PROGRAM(file_ioctl, true, ioctl, ioctl)
PROGRAM(file_ioctl_compat, true, ioctl, ioctl)
