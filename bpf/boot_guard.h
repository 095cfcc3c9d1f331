// What the boot guard's program shares with its loader. See plugins/kubernetes/boot_guard.h.
#pragma once

#include <linux/types.h>

enum { BH_BOOT_TYPE_SIZE = 16, BH_BOOT_NAME_SIZE = 64, BH_BOOT_MAX_DEPTH = 64, BH_BOOT_MAX_ENTRIES = 1 << 17 };

// A directory, by what a boot does not change. Depth 0, with no name, stands for all filesystems of the type.
struct bh_closed_directory {
    char type[BH_BOOT_TYPE_SIZE];
    char name[BH_BOOT_NAME_SIZE];
    __u32 depth; // beneath its filesystem's root
};
