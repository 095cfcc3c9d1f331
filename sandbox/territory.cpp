#include "sandbox/territory.h"

#include "base/mounts.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

using policy::PathMap;

std::string rebased(std::string_view path, std::string_view from, std::string_view to) {
    return path == from ? std::string(to) : policy::child_of(to, path.substr(from == "/" ? 1 : from.size() + 1));
}

Zone inherited(Zone zone) {
    return zone == Zone::partition ? Zone::foreign : zone;
}

policy::Rule inherited(const policy::Rule &rule) {
    return rule;
}

// Where one object is reached by two listed paths, the stricter holds.
void merge(Zone &kept, Zone other) {
    kept = other == Zone::foreign ? other : kept;
}

void merge(policy::Rule &kept, const policy::Rule &other) {
    kept.rights &= other.rights;
}

template <typename T> void carry(const PathMap<T> &from, const Alias &alias, PathMap<T> &to) {
    if (const auto *above = policy::nearest(from, alias.source); above != nullptr && above->first != alias.source) {
        to.emplace(alias.target, inherited(above->second));
    }
    for (auto at = from.lower_bound(alias.source); at != from.end() && at->first.starts_with(alias.source); ++at) {
        if (policy::is_within(at->first, alias.source)) {
            merge(to.emplace(rebased(at->first, alias.source, alias.target), at->second).first->second, at->second);
        }
    }
}

template <typename T> void apply_views(PathMap<T> &map, const std::vector<Alias> &views) {
    const PathMap<T> before = map;
    for (const Alias &view : views) {
        std::erase_if(map, [&](const auto &entry) { return policy::is_within(entry.first, view.target); });
        carry(before, view, map);
    }
}

std::string mount_id_of(const std::string &path) {
    struct statx status{};
    const int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    return statx(AT_FDCWD, path.c_str(), flags, STATX_MNT_ID, &status) == 0 ? std::to_string(status.stx_mnt_id) : "";
}

std::vector<Alias> aliases_of(const std::string &path, const std::vector<os::Mount> &mounts) {
    const auto own = std::ranges::find(mounts, mount_id_of(path), &os::Mount::id);
    if (own == mounts.end() || !policy::is_within(path, own->point) || !own->root.starts_with('/')) {
        return {};
    }
    const std::string inner = rebased(path, own->point, own->root);
    std::vector<Alias> aliases;
    for (const os::Mount &other : mounts) {
        if (other.device != own->device || other.id == own->id) {
            continue;
        }
        Alias alias;
        if (policy::is_within(other.root, inner)) {
            alias = {rebased(other.root, inner, path), other.point};
        } else if (policy::is_within(inner, other.root)) {
            alias = {path, rebased(inner, other.root, other.point)};
        }
        if (alias.source != alias.target && mount_id_of(alias.target) == other.id) { // or it is covered
            aliases.push_back(std::move(alias));
        }
    }
    return aliases;
}

template <typename T, typename Test>
void follow_bind_mounts(PathMap<T> &map, const std::vector<os::Mount> &mounts, Test matters) {
    const PathMap<T> before = map;
    for (const auto &[path, value] : before) {
        for (const Alias &alias : matters(value) ? aliases_of(path, mounts) : std::vector<Alias>()) {
            carry(before, alias, map);
        }
    }
}

} // namespace

PathMap<Zone> zones_of(const policy::Owners &owners, std::string_view project) {
    PathMap<Zone> zones;
    for (const auto &[path, root] : owners.roots()) {
        zones[path] = root.project == project ? Zone::own : Zone::foreign;
    }
    for (const auto &[path, unused] : owners.partitions()) {
        if (policy::nearest(owners.roots(), path) == nullptr) {
            zones[path] = Zone::partition;
        }
    }
    return zones;
}

void apply_views(Territory &territory, const std::vector<Alias> &views) {
    apply_views(territory.zones, views);
    for (policy::RuleSet &rules : territory.sets) {
        apply_views(rules, views);
    }
}

Result<> follow_bind_mounts(Territory &territory) {
    const std::vector<os::Mount> mounts = TRY(os::read_mounts());
    follow_bind_mounts(territory.zones, mounts, [](Zone zone) { return zone != Zone::own; });
    for (policy::RuleSet &rules : territory.sets) {
        follow_bind_mounts(rules, mounts, [](const policy::Rule &rule) {
            return (rule.rights & policy::read_write_rights) != policy::read_write_rights && rule.rights != BH_CONNECT;
        });
    }
    return {};
}

} // namespace bulkhead::sandbox
