#include "sandbox/host/snapshots.h"

#include "policy/decision/patterns.h"

#include <sys/stat.h>

namespace bulkhead::sandbox {

std::set<std::string> snapshot_directories_above(const std::vector<std::string> &paths,
                                                 const policy::SnapshotNames &names, const TypeOf &type_of) {
    std::set<std::string_view> searched;
    std::set<std::string> found;
    for (const std::string &path : paths) {
        for (auto above = parent_of(path); !above.empty() && searched.insert(above).second; above = parent_of(above)) {
            for (const auto &[name, count] : names) {
                if (std::string directory = child_of(above, name); type_of(directory) == S_IFDIR) {
                    found.insert(std::move(directory));
                }
            }
        }
    }
    return found;
}

void hide_snapshots_of_roots(policy::Owners &owners, std::string_view project) {
    std::vector<std::string> hidden;
    for (const auto &[path, claim] : owners.roots()) {
        if (claim.project().empty() || claim.project() != project) {
            hidden.push_back(path);
        }
    }
    for (const auto &[path, unused] : owners.partitions()) {
        hidden.push_back(path);
    }
    for (const std::string &directory : snapshot_directories_above(hidden, owners.snapshot_names(), type_on_disk)) {
        owners.hide(directory, "snapshots");
    }
}

// Only on remote filesystems and ZFS: on a local disk, a directory of such a name is more likely a program's own.
Result<> hide_snapshots_of_denied(policy::Owners &owners, const policy::Entries &entries,
                                  const std::vector<policy::View> &views) {
    std::vector<std::string> hidden;
    std::vector<os::Mount> mounts;
    for (const policy::Entry &entry : entries) {
        if (entry.kind != policy::Kind::deny) {
            continue;
        }
        if (mounts.empty()) {
            mounts = TRY(os::read_mounts());
        }
        // A pattern's own directory may have snapshots too.
        const std::string place = behind_views(std::string(policy::place_of(entry.path)), views);
        if (const os::Mount mount = os::mount_at(mounts, place); os::is_remote(mount) || mount.type == "zfs") {
            hidden.push_back(policy::is_pattern(entry.path) ? child_of(place, "*") : place);
        }
    }
    for (const std::string &directory : snapshot_directories_above(hidden, owners.snapshot_names(), type_on_disk)) {
        owners.hide(directory, "snapshots");
    }
    return {};
}

} // namespace bulkhead::sandbox
