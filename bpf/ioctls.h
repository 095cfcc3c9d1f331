// Classifies ioctls on regular files and directories. One number means different things on different filesystems, and
// the direction bits are unreliable. The supervisor and the unit tests include this too.
#pragma once

#include <linux/magic.h>
#include <linux/types.h>
#include <stdbool.h>

// A command's type and number. Its size differs in 32-bit programs.
#define BH_COMMAND(type, number) ((type) << 8 | (number))

enum { BH_LUSTRE_MAGIC = 0x0bd00bd0, BH_BEEGFS_MAGIC = 0x19830326, BH_BTRFS = 0x94, BH_NSFS = 0xb7 };

enum bh_ioctl {
    BH_IOCTL_READS,
    BH_IOCTL_CHANGES,       // or is not known
    BH_IOCTL_AFFECTS_OTHERS // affects other files than the descriptor's, with no LSM hook for those
};

// The VFS handles these before any filesystem sees them.
static inline __attribute__((always_inline)) bool bh_reads_everywhere(__u32 request) {
    switch (request & 0xffff) {
    case BH_COMMAND(0, 1):    // FIBMAP
    case BH_COMMAND(0, 2):    // FIGETBSZ
    case BH_COMMAND('f', 1):  // FS_IOC_GETFLAGS
    case BH_COMMAND('f', 11): // FS_IOC_FIEMAP
    case BH_COMMAND('X', 31): // FS_IOC_FSGETXATTR
    case BH_COMMAND(0x15, 0): // FS_IOC_GETFSUUID
    case BH_COMMAND('T', 42): // TCGETS2, which is isatty() from glibc 2.42 on
    case BH_COMMAND('v', 1):  // FS_IOC_GETVERSION, which each filesystem answers alike
        return true;
    default:
        // isatty(), FIONREAD, FIOCLEX and the like, which programs try on any descriptor.
        return (request & 0xffffff00) == BH_COMMAND('T', 0);
    }
}

static inline __attribute__((always_inline)) enum bh_ioctl bh_lustre_ioctl(__u32 command) {
    switch (command) {
    case BH_COMMAND('f', 155): // these seven give layouts and ids, for `lfs getstripe`
    case BH_COMMAND('f', 173):
    case BH_COMMAND('f', 175):
    case BH_COMMAND('f', 241):
    case BH_COMMAND('i', 21):
    case BH_COMMAND('i', 22):
    case BH_COMMAND('i', 23):
        return BH_IOCTL_READS;
    case BH_COMMAND('f', 242): // LL_IOC_RMFID removes any file by its id
        return BH_IOCTL_AFFECTS_OTHERS;
    default:
        return BH_IOCTL_CHANGES;
    }
}

// BeeGFS's commands 21, 28 and 29 create files.
static inline __attribute__((always_inline)) enum bh_ioctl bh_beegfs_ioctl(__u32 command) {
    return (command >= BH_COMMAND('f', 23) && command <= BH_COMMAND('f', 26)) || command == BH_COMMAND('f', 31)
               ? BH_IOCTL_READS
               : BH_IOCTL_CHANGES;
}

// The commands of in-tree filesystems, which share one set of numbers.
static inline __attribute__((always_inline)) enum bh_ioctl bh_native_ioctl(__u32 command) {
    switch (command) {
    case BH_COMMAND('f', 3):       // EXT4_IOC_GETVERSION
    case BH_COMMAND('f', 21):      // FS_IOC_GET_ENCRYPTION_POLICY
    case BH_COMMAND('f', 22):      // FS_IOC_GET_ENCRYPTION_POLICY_EX
    case BH_COMMAND('f', 134):     // FS_IOC_MEASURE_VERITY
    case BH_COMMAND('X', 30):      // XFS_IOC_DIOINFO
    case BH_COMMAND(BH_BTRFS, 49): // FS_IOC_GETFSLABEL
        return BH_IOCTL_READS;
    case BH_COMMAND(BH_BTRFS, 1):  // BTRFS_IOC_SNAP_CREATE copies a subvolume, with other projects' roots
    case BH_COMMAND(BH_BTRFS, 23): // BTRFS_IOC_SNAP_CREATE_V2
    case BH_COMMAND(BH_BTRFS, 15): // BTRFS_IOC_SNAP_DESTROY
    case BH_COMMAND(BH_BTRFS, 63): // BTRFS_IOC_SNAP_DESTROY_V2
    case BH_COMMAND(BH_NSFS, 11):  // NS_MNT_GET_NEXT opens another's mount namespace
    case BH_COMMAND(BH_NSFS, 12):  // NS_MNT_GET_PREV
        return BH_IOCTL_AFFECTS_OTHERS;
    default:
        return BH_IOCTL_CHANGES;
    }
}

// `magic` is the filesystem's, as statfs(2) gives it.
static inline __attribute__((always_inline)) enum bh_ioctl bh_ioctl_kind(__u32 magic, __u32 request) {
    if (bh_reads_everywhere(request)) {
        return BH_IOCTL_READS;
    }
    switch (magic) {
    case BH_LUSTRE_MAGIC:
        return bh_lustre_ioctl(request & 0xffff);
    case BH_BEEGFS_MAGIC:
        return bh_beegfs_ioctl(request & 0xffff);
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case CEPH_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case NFS_SUPER_MAGIC:
    case NSFS_MAGIC:
        return bh_native_ioctl(request & 0xffff);
    default:
        return BH_IOCTL_CHANGES;
    }
}
