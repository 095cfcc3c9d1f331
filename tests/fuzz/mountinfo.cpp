// A mount table, and what is worked out from one. A workload chooses its containers' mount points and sources.
#include "policy/decision/mounts.h"
#include "site/second_mounts.h"
#include "tests/fuzz/targets.h"

namespace bulkhead::fuzz {

void try_mountinfo(const std::string &input) {
    std::vector<os::Mount> table = os::parse_mountinfo(input);
    // The kernel writes no other mount points.
    std::erase_if(table, [](const os::Mount &mount) { return normal_path(mount.point).value_or("-") != mount.point; });
    const policy::Mounts mounts(table);
    policy::Owners owners;
    require(owners.add_root("p", {policy::Kind::read_write, "/d/p"}).has_value());
    site::join_second_mounts(table, owners);
    for (const os::Mount &mount : table) {
        require(os::mount_at(table, mount.point).point == mount.point);
        for (const policy::FsPath &trail : mounts.fs_paths_to(child_of(mount.point, "file"))) {
            static_cast<void>(mounts.aliases_of(trail));
            static_cast<void>(mounts.points_beneath(trail));
        }
    }
}

} // namespace bulkhead::fuzz
