#include "policy/decision/snapshots.h"

#include "base/text.h"

#include <algorithm>

namespace bulkhead::policy {

const SnapshotNames &usual_snapshot_names() {
    static const SnapshotNames names = {{".snap", 2},      // CephFS
                                        {".snapshot", 2},  // NetApp, Isilon, VAST
                                        {".snapshots", 2}, // GPFS
                                        {".zfs", 3},       // .zfs/snapshot/NAME
                                        {".lustre", 0}};   // .lustre/fid finds a file by its id
    return names;
}

bool names_a_snapshot(std::string_view path, const SnapshotNames &names) {
    for (; path.size() > 1; path = parent_of(path)) {
        if (names.contains(name_of(path))) {
            return true;
        }
    }
    return false;
}

std::optional<LivePath> live_path(const std::string &path, const SnapshotNames &names, const IsDeclared &is_declared) {
    if (!names_a_snapshot(path, names)) {
        return LivePath{path};
    }
    LivePath live{"/"};
    const std::vector<std::string> parts = split(path, '/');
    for (size_t index = 0; index < parts.size();) {
        const auto snapshot = names.find(parts[index]);
        std::string next = child_of(live.path, parts[index]);
        if (snapshot == names.end() || !is_declared(child_of(live.path, "")) || is_declared(next) ||
            (snapshot->second == 0 && index + 1 == parts.size())) {
            live.path = std::move(next);
            index++;
        } else if (snapshot->second == 0) {
            return std::nullopt;
        } else {
            live.literal = std::min(live.literal, live.path.size());
            index += snapshot->second;
        }
    }
    return live;
}

} // namespace bulkhead::policy
