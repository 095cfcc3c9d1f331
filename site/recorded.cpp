#include "site/recorded.h"

#include "base/text.h"
#include "site/second_mounts.h"

namespace bulkhead::site {

PathMap<Recorded> find_recorded(const Config &config, const Resolutions &resolutions, const Owners &owners,
                                const std::vector<os::Mount> &mounts, Notes &notes) {
    PathMap<Recorded> recorded;
    for (const auto &[name, project] : config.projects) {
        for (const Entry &entry : project.recorded) {
            const Resolved place = resolutions.of(entry.path);
            if (const auto root = owners.root_of(place.path); !root || root->project != name) {
                notes.emplace(name, fmt::format("{}: {} leads out of the project's roots, so nothing is recorded there",
                                                entry.origin, quote(entry.path)));
                continue;
            }
            if (place.error != 0) {
                notes.emplace(name,
                              fmt::format("{}: {}: {}", entry.origin, quote(entry.path), errno_text(place.error)));
            }
            recorded.emplace(place.path, Recorded{name, place.path});
        }
    }
    if (recorded.empty()) {
        return recorded;
    }
    for (const os::Mount &mount : os::home_mounts(mounts)) { // a hook may get no mount, or another one
        if (const auto *above = nearest(recorded, mount.point); above != nullptr && mount.type != "autofs") {
            recorded.emplace(mount.point, Recorded{above->second.project, mount.point});
        }
    }
    PathMap<bool> paths;
    for (const auto &[path, unused] : recorded) {
        paths.emplace(path, true);
    }
    for (const auto &[second, first] : on_second_mounts(mounts, paths)) {
        recorded.emplace(second, Recorded{nearest(recorded, first)->second.project, first});
    }
    return recorded;
}

} // namespace bulkhead::site
