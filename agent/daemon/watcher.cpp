#include "agent/daemon/watcher.h"

#include <algorithm>

namespace bulkhead::daemon {
namespace {

constexpr size_t paths_per_call = 256;

} // namespace

Result<Watcher> Watcher::start(const policy::Config &config) {
    Watcher watcher;
    watcher.mountinfo_ = TRY(os::open_file("/proc/self/mountinfo", O_RDONLY));
    const auto mounts = TRY(os::read_mounts());
    watcher.mounts_ = {mounts.begin(), mounts.end()};
    std::set<std::string> paths(config.settings.partitioned.begin(), config.settings.partitioned.end());
    for (const auto &[name, project] : config.projects) {
        for (const policy::Entry &entry : project.entries()) {
            paths.insert(entry.path);
        }
    }
    for (const std::string &path : paths) {
        watcher.paths_.emplace_back(path, policy::resolve(path));
    }
    return watcher;
}

// Even a table that reads the same may have changed: a remount can get the old device number.
bool Watcher::mounts_changed() {
    const auto mounts = os::read_mounts();
    if (!mounts) {
        return true;
    }
    std::set<os::Mount> now(mounts->begin(), mounts->end());
    std::vector<os::Mount> changed;
    std::ranges::set_symmetric_difference(now, mounts_, std::back_inserter(changed));
    mounts_ = std::move(now);
    return changed.empty() || std::ranges::any_of(changed, [&](const os::Mount &mount) {
               return std::ranges::any_of(paths_, [&](const auto &path) {
                   return policy::is_within(path.second.path, mount.point) ||
                          policy::is_within(mount.point, path.second.path);
               });
           });
}

bool Watcher::paths_changed() {
    bool changed = false;
    for (size_t count = 0; count < std::min(paths_per_call, paths_.size()); count++) {
        auto &[path, last] = paths_[next_++ % paths_.size()];
        const policy::Resolved before = std::exchange(last, policy::resolve(path));
        changed |= before != last;
    }
    return changed;
}

} // namespace bulkhead::daemon
