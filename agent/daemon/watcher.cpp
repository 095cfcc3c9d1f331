#include "agent/daemon/watcher.h"

#include <algorithm>

namespace bulkhead::daemon {
namespace {

constexpr size_t paths_per_call = 256;

} // namespace

Result<Watcher> Watcher::start() {
    Watcher watcher;
    watcher.mountinfo_ = TRY(os::open_file("/proc/self/mountinfo", O_RDONLY));
    const auto mounts = TRY(os::read_mounts());
    watcher.mounts_ = {mounts.begin(), mounts.end()};
    return watcher;
}

// Even a table that reads the same may have changed: a remount can get the old device number.
bool Watcher::mounts_changed(const policy::Resolutions &anchored) {
    const auto mounts = os::read_mounts();
    if (!mounts) {
        return true;
    }
    std::set<os::Mount> now(mounts->begin(), mounts->end());
    std::vector<os::Mount> changed;
    std::ranges::set_symmetric_difference(now, mounts_, std::back_inserter(changed));
    mounts_ = std::move(now);
    return changed.empty() || std::ranges::any_of(changed, [&](const os::Mount &mount) {
               return std::ranges::any_of(anchored.places, [&](const auto &path) {
                   return policy::is_within(path.second.path, mount.point) ||
                          policy::is_within(mount.point, path.second.path);
               });
           });
}

bool Watcher::paths_changed(const policy::Resolutions &anchored) {
    const auto &places = anchored.places;
    for (size_t count = 0; count < std::min(paths_per_call, places.size()); count++) {
        const auto next = places.upper_bound(last_path_);
        const auto &[path, place] = *(next == places.end() ? places.begin() : next);
        last_path_ = path;
        if (policy::resolve(path) != place) {
            return true;
        }
    }
    return false;
}

} // namespace bulkhead::daemon
