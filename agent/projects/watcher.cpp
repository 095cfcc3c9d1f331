#include "agent/projects/watcher.h"

#include "base/storage.h"
#include "policy/folder/second_mounts.h"

#include <algorithm>

namespace bulkhead::daemon {
namespace {

constexpr size_t paths_per_call = 256;

// Goes on from `last`, and around.
template <typename T> bool has_changed(const PathMap<T> &paths, std::string &last, const policy::Site &site) {
    for (size_t count = 0; count < std::min(paths_per_call, paths.size()); count++) {
        const auto next = paths.upper_bound(last);
        last = (next == paths.end() ? paths.begin() : next)->first;
        if (!site.is_current(last)) {
            return true;
        }
    }
    return false;
}

} // namespace

Result<Watcher> Watcher::start() {
    Watcher watcher;
    watcher.mountinfo_ = TRY(os::open_file("/proc/self/mountinfo", O_RDONLY));
    const auto mounts = TRY(os::read_mounts());
    watcher.mounts_ = {mounts.begin(), mounts.end()};
    return watcher;
}

// Even a table that reads the same may have changed: a remount can get the old device number.
bool Watcher::mounts_changed(const policy::Site &anchored) {
    const auto mounts = os::read_mounts();
    if (!mounts) {
        return true;
    }
    std::set<os::Mount> now(mounts->begin(), mounts->end());
    std::vector<os::Mount> changed;
    std::ranges::set_symmetric_difference(now, mounts_, std::back_inserter(changed));
    mounts_ = std::move(now);
    const auto may_show_root_again = [&](const os::Mount &mount) {
        return std::ranges::any_of(*mounts, [&](const os::Mount &other) {
            return policy::may_be_one_export(mount, other) &&
                   (anchored.owners.is_protected(other.point) || anchored.owners.root_of(other.point));
        });
    };
    return changed.empty() || std::ranges::any_of(changed, [&](const os::Mount &mount) {
               const auto meets = [&](const std::string &path) {
                   return is_within(path, mount.point) || is_within(mount.point, path);
               };
               const auto &roots = anchored.owners.roots();
               return may_show_root_again(mount) || nearest(roots, mount.point) != nullptr ||
                      any_within(roots, mount.point, [](const auto & /*claim*/) { return true; }) ||
                      std::ranges::any_of(anchored.resolutions.places,
                                          [&](const auto &place) { return meets(place.second.path); });
           });
}

std::optional<std::string> Watcher::changed_path(const policy::Site &anchored) {
    const auto find = [&]() -> std::optional<std::string> {
        if (has_changed(anchored.in_doubt, last_doubt_, anchored)) {
            return last_doubt_;
        }
        if (has_changed(anchored.resolutions.places, last_place_, anchored)) {
            return last_place_;
        }
        return has_changed(anchored.owners.roots(), last_root_, anchored) ? std::optional(last_root_) : std::nullopt;
    };
    // After a stall the rest waits for the next call, so that each costs the loop one deadline at most.
    return os::watched_once(find).value_or(std::nullopt);
}

} // namespace bulkhead::daemon
