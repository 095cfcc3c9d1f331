// The mount table.
#pragma once

#include "base/result.h"

#include <string_view>
#include <vector>

namespace bulkhead::os {

struct Mount {
    std::string device; // major:minor
    std::string root;   // the part of the filesystem that it shows
    std::string point;
    std::string type;
    std::string id;
    std::string source;
    std::string parent; // the id of the mount that it sits on

    auto operator<=>(const Mount &) const = default;
};

std::vector<Mount> parse_mountinfo(std::string_view text);
Result<std::vector<Mount>> read_mounts();

// The topmost mount that contains the path, which must have no symlinks. Empty if there is none.
Mount mount_at(const std::vector<Mount> &mounts, std::string_view path);

uint32_t kernel_device_of(const Mount &mount); // its number as the kernel has it in s_dev, or 0

// Whether it is a network or FUSE filesystem. The node's own / never counts.
bool is_remote(const Mount &mount);

// The "home" mounts: those that show files which no earlier mount shows. So bind mounts of files that are already
// visible are left out.
std::vector<Mount> home_mounts(const std::vector<Mount> &mounts);

} // namespace bulkhead::os
