#include "site/second_mounts.h"

#include "base/text.h"

namespace bulkhead::site {
namespace {

struct Export {
    const os::Mount *mount;
    std::string server; // with the kind of filesystem
    std::string path;   // on the server
};

// Their sources read SERVER:/PATH. NFS puts the directory of a bind mount there, and the others in `root`.
std::vector<Export> exports_of(const std::vector<os::Mount> &mounts) {
    std::vector<Export> exports;
    for (const os::Mount &mount : mounts) {
        const size_t colon = mount.source.rfind(":/");
        const bool is_nfs = mount.type == "nfs" || mount.type == "nfs4";
        if (colon == std::string::npos || !(is_nfs || mount.type == "lustre" || mount.type == "ceph")) {
            continue;
        }
        if (auto path = normal_path(mount.source.substr(colon + 1) + (is_nfs ? "" : mount.root))) {
            exports.push_back(
                {&mount, (is_nfs ? "nfs" : mount.type) + " " + mount.source.substr(0, colon), std::move(*path)});
        }
    }
    return exports;
}

// Whether overlapping exports look unrelated to the kernel: two superblocks, or a subdirectory mounted without NFSv4.
bool are_separate_mounts(const Export &one, const Export &other) {
    return one.mount != other.mount && (is_within(one.path, other.path) || is_within(other.path, one.path)) &&
           (one.mount->device != other.mount->device ||
            (one.mount->type != "nfs4" && one.mount->source != other.mount->source));
}

// The path at which `to` shows `path` of `from`, or `to`'s mount point if it shows only a part of that.
std::optional<std::string> counterpart_of(std::string_view path, const Export &from, const Export &to) {
    const std::string on_server =
        is_within(path, from.mount->point) ? rebased(path, from.mount->point, from.path) : from.path;
    if (is_within(on_server, to.path)) {
        return rebased(on_server, to.path, to.mount->point);
    }
    return is_within(to.path, on_server) ? std::optional(to.mount->point) : std::nullopt;
}

template <typename T>
std::vector<std::pair<std::string, T>> declared_on(const PathMap<T> &declared, const std::string &point) {
    std::vector<std::pair<std::string, T>> found;
    if (const auto *above = nearest(declared, point)) {
        found.emplace_back(*above);
    }
    const std::string prefix = child_of(point, "");
    for (auto each = declared.lower_bound(prefix); each != declared.end() && each->first.starts_with(prefix); ++each) {
        found.emplace_back(*each);
    }
    return found;
}

void join(const Owners &declared, const Export &from, const Export &to, Owners &owners, Joined &joined) {
    bool is_owned = false;
    for (const auto &[path, claim] : declared_on(declared.roots(), from.mount->point)) {
        const auto counterpart = counterpart_of(path, from, to);
        if (!counterpart) {
            continue;
        }
        is_owned |= counterpart == to.mount->point;
        if (const auto added = owners.add_root(claim.project(), {Kind::read_write, *counterpart, claim.origin()})) {
            joined.roots.push_back(*counterpart);
        } else {
            joined.notes.push_back(
                fmt::format("the second mount {} cannot be joined: {}", quote(to.mount->point), added.error().message));
        }
    }
    for (const auto &[path, unused] : declared_on(declared.partitions(), from.mount->point)) {
        if (const auto counterpart = counterpart_of(path, from, to); counterpart && !is_owned) {
            owners.add_partition(*counterpart);
        }
    }
}

} // namespace

bool may_be_one_export(const os::Mount &one, const os::Mount &other) {
    if (!os::is_remote(one) || !os::is_remote(other) || one == other) {
        return false;
    }
    const std::vector<os::Mount> both = {one, other};
    const std::vector<Export> exports = exports_of(both);
    return exports.size() == 2 && are_separate_mounts(exports[0], exports[1]);
}

Joined join_second_mounts(const std::vector<os::Mount> &mounts, Owners &owners) {
    const std::vector<Export> exports = exports_of(mounts);
    std::optional<Owners> declared;
    Joined joined;
    for (const Export &from : exports) {
        if (!owners.is_protected(from.mount->point) && !owners.root_of(from.mount->point)) {
            continue;
        }
        for (const Export &to : exports) {
            if (!are_separate_mounts(from, to)) {
                continue;
            }
            if (from.server == to.server) {
                join(declared ? *declared : declared.emplace(owners), from, to, owners, joined);
            } else if (from.mount->type.substr(0, 3) == to.mount->type.substr(0, 3)) {
                joined.notes.push_back(
                    fmt::format("{} may be a second mount of {}, under another name of its server; if so, "
                                "no root has an owner there: mount both by one name",
                                quote(to.mount->point), quote(from.mount->point)));
            }
        }
    }
    return joined;
}

PathMap<std::string> on_second_mounts(const std::vector<os::Mount> &mounts, const PathMap<bool> &paths) {
    const std::vector<Export> exports = exports_of(mounts);
    PathMap<std::string> places;
    for (const Export &from : exports) {
        for (const auto &[path, unused] : declared_on(paths, from.mount->point)) {
            for (const Export &to : exports) {
                const bool is_second = from.server == to.server && are_separate_mounts(from, to);
                if (const auto second = is_second ? counterpart_of(path, from, to) : std::nullopt) {
                    places.emplace(*second, counterpart_of(*second, to, from).value_or(path));
                }
            }
        }
    }
    return places;
}

} // namespace bulkhead::site
