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

// The one on top at that path, which has no symlinks. Empty if there is none.
Mount mount_at(const std::vector<Mount> &mounts, std::string_view path);

// Whether a server answers for it: over a network, or through FUSE. The node's own / never counts.
bool is_remote(const Mount &mount);

// The mounts that show something no earlier mount does: where its files live, as opposed to a
// bind mount of them.
std::vector<Mount> home_mounts(const std::vector<Mount> &mounts);

} // namespace bulkhead::os
