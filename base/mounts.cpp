#include "base/mounts.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace bulkhead::os {
namespace {

// The kernel writes a space, tab, newline or backslash as \ooo.
std::string unescaped(std::string_view field) {
    std::string text;
    for (size_t at = 0; at < field.size(); at++) {
        int byte = static_cast<unsigned char>(field[at]);
        if (byte == '\\' && at + 3 < field.size()) {
            std::from_chars(&field[at + 1], &field[at + 1] + 3, byte, 8);
            at += 3;
        }
        text += static_cast<char>(byte);
    }
    return text;
}

} // namespace

std::vector<Mount> parse_mountinfo(std::string_view text) {
    std::vector<Mount> mounts;
    for (const auto &line : split(text, '\n')) {
        const auto fields = split(line, ' ');
        const auto dash = std::ranges::find(fields, "-");
        if (dash - fields.begin() >= 6 && fields.end() - dash >= 2) {
            mounts.push_back({fields[2], unescaped(fields[3]), unescaped(fields[4]), dash[1], fields[0],
                              fields.end() - dash > 2 ? unescaped(dash[2]) : "", fields[1]});
        }
    }
    return mounts;
}

Result<std::vector<Mount>> read_mounts() {
    return parse_mountinfo(TRY(read_file("/proc/self/mountinfo")));
}

Mount mount_at(const std::vector<Mount> &mounts, std::string_view path) {
    Mount found;
    for (const Mount &mount : mounts) {
        if (is_within(path, mount.point) && mount.point.size() >= found.point.size()) {
            found = mount;
        }
    }
    return found;
}

uint32_t kernel_device_of(const Mount &mount) {
    const std::vector<std::string> numbers = split(mount.device, ':');
    return numbers.size() == 2
               ? to_integer<uint32_t>(numbers[0]).value_or(0) << 20 | to_integer<uint32_t>(numbers[1]).value_or(0)
               : 0;
}

bool is_remote(const Mount &mount) {
    constexpr std::array<std::string_view, 15> types = {"nfs",    "nfs4",  "cifs",   "smb3",  "ceph",
                                                        "lustre", "gpfs",  "beegfs", "afs",   "panfs",
                                                        "wekafs", "pvfs2", "gfs2",   "ocfs2", "fuse"};
    return mount.point != "/" && std::ranges::count(types, mount.type.substr(0, mount.type.find('.'))) != 0;
}

std::vector<Mount> home_mounts(const std::vector<Mount> &mounts) {
    std::map<std::string, PathMap<bool>> shown;
    std::vector<Mount> homes;
    for (const Mount &mount : mounts) {
        if (mount.root.starts_with('/') && nearest(shown[mount.device], mount.root) == nullptr) {
            shown[mount.device][mount.root] = true;
            homes.push_back(mount);
        }
    }
    return homes;
}

} // namespace bulkhead::os
