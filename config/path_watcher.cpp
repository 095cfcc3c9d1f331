#include "config/path_watcher.h"

#include "base/storage.h"
#include "site/second_mounts.h"

#include <algorithm>

namespace bulkhead::config {
namespace {

constexpr size_t paths_per_call = 256;

// Goes on after `last` and wraps around. If it finds a changed path, that is then `last`.
template <typename T> bool find_changed(const PathMap<T> &paths, std::string &last, const Site &site) {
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

Result<PathWatcher> PathWatcher::start() {
    PathWatcher watcher;
    watcher.mountinfo_ = TRY(os::open_file("/proc/self/mountinfo", O_RDONLY));
    const auto mounts = TRY(os::read_mounts());
    watcher.mounts_ = {mounts.begin(), mounts.end()};
    return watcher;
}

// Even a table that reads the same may have changed: a remount can get the old device number.
bool PathWatcher::mounts_changed(const Site &site) {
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
            return may_be_one_export(mount, other) &&
                   (site.owners.is_protected(other.point) || site.owners.root_of(other.point));
        });
    };
    return changed.empty() || std::ranges::any_of(changed, [&](const os::Mount &mount) {
               const auto meets = [&](const std::string &path) {
                   return is_within(path, mount.point) || is_within(mount.point, path);
               };
               const auto &roots = site.owners.roots();
               return may_show_root_again(mount) || nearest(roots, mount.point) != nullptr ||
                      any_within(roots, mount.point, [](const auto & /*claim*/) { return true; }) ||
                      std::ranges::any_of(site.resolutions.places,
                                          [&](const auto &place) { return meets(place.second.path); });
           });
}

std::optional<std::string> PathWatcher::changed_path(const Shared<Snapshot> &active) {
    const auto find = [](const Snapshot &snapshot, std::array<std::string, 3> last) {
        const Site &site = snapshot.site;
        std::optional<std::string> changed;
        if (find_changed(site.unresolved, last[0], site)) {
            changed = last[0];
        } else if (find_changed(site.resolutions.places, last[1], site)) {
            changed = last[1];
        } else if (find_changed(site.owners.roots(), last[2], site)) {
            changed = last[2];
        }
        return std::pair(last, changed);
    };
    const auto found = os::try_with_io_timeout(os::storage_deadline, find, active, cursors_);
    cursors_ = found ? found->first : cursors_;
    return found ? found->second : std::nullopt;
}

std::optional<ConfigDelta> delta_for_path(const Snapshot &active, const std::string &path) {
    const Config &config = active.config;
    const auto *root = nearest(active.site.owners.roots(), active.site.resolutions.of(path).path);
    ConfigDelta delta = ConfigDelta::of_nothing(config);
    if (root != nullptr && (delta.include(config, root->second.project()) ||
                            delta.include_hidden(config, config.hidden_file_at(root->second.origin())))) {
        return delta;
    }
    return std::nullopt;
}

bool is_path_current(const Shared<Snapshot> &active, const std::string &path) {
    const auto check = [](const Snapshot &snapshot, const std::string &own) { return snapshot.site.is_current(own); };
    return os::with_io_timeout(check, active, path);
}

} // namespace bulkhead::config
