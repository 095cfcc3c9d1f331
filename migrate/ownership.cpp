#include "migrate/ownership.h"

#include "base/text.h"
#include "migrate/entry.h"
#include "policy/decision/place.h"
#include "site/second_mounts.h"

namespace bulkhead::migrate {
namespace {

using policy::Owners;

// A directory whose contents the plan gives to one project: a session, or that project's new root.
struct Area {
    std::string project;
    bool is_session;
};

// Stacked filesystems: the mount table does not say which directories they show.
bool is_stacked(const std::string &type) {
    return type == "overlay" || type == "ecryptfs" || type == "fuse" || type.starts_with("fuse.");
}

class TreeSearch {
  public:
    TreeSearch(const Plan &plan, const site::Site &site) : plan_(plan), site_(site), mounts_(site.mounts) {}

    Result<std::vector<ForeignTree>> run() {
        TRY(add_areas());
        std::vector<ForeignTree> conflicts;
        PathMap<bool> reported;
        for (const auto &[path, is_partition] : boundaries()) {
            const auto *area = nearest(areas_, path);
            if (area == nullptr || nearest(reported, path) != nullptr) {
                continue;
            }
            if (const std::string cause = conflict_at(path, is_partition, area->first, area->second); !cause.empty()) {
                reported.emplace(path, true);
                conflicts.push_back({quote(path) + ": " + cause, area->second.project});
            }
        }
        return conflicts;
    }

  private:
    Result<> add_areas() {
        for (const auto &[session, project] : plan_.sessions) {
            areas_[child_of(plan_.source(), session)] = {project, true};
            areas_[plan_.root_of(project)] = {project, false};
        }
        planned_.set_snapshot_names(site_.owners.snapshot_names());
        for (const auto &[path, area] : areas_) {
            TRY(planned_.add_root(area.project, {policy::Kind::read_write, path, "the map"}));
        }
        site::join_second_mounts(site_.mounts, planned_);
        return {};
    }

    // The paths at which ownership can change, as the areas' mounts show them, and whether each is partitioned.
    [[nodiscard]] PathMap<bool> boundaries() const {
        // By device, and then by the directory within that filesystem: the paths that show it.
        std::map<std::string, PathMap<std::vector<std::string>>> shown;
        const auto add_mount = [&](const std::string &directory, const std::string &point) {
            const policy::FsPath trail = mounts_.fs_paths_to(directory).front();
            shown[trail.device][trail.path].push_back(point);
        };
        add_mount(plan_.source(), plan_.source());
        add_mount(plan_.to, plan_.to);
        if (const auto live = site_.owners.live_path_of(plan_.source()); live && live->path != plan_.source()) {
            add_mount(live->path, plan_.source()); // the source is a snapshot
        }
        std::map<std::pair<std::string, std::string>, bool> trails;
        const auto add_boundary = [&](const std::string &path, bool is_partition) {
            policy::FsPath trail = mounts_.fs_paths_to(path).front();
            trails[{std::move(trail.device), std::move(trail.path)}] |= is_partition;
        };
        for (const std::string &point : mounts_.points()) {
            add_boundary(point, false);
            if (nearest(areas_, point) != nullptr) {
                add_mount(point, point);
            }
        }
        for (const Owners *owners : {&site_.owners, &planned_}) {
            for (const auto &[path, claim] : owners->roots()) {
                add_boundary(path, false);
            }
        }
        for (const auto &[path, unused] : site_.owners.partitions()) {
            add_boundary(path, true);
        }

        PathMap<bool> found;
        for (const auto &[trail, is_partition] : trails) {
            const auto &tops = shown[trail.first];
            for (const auto *top = nearest(tops, trail.second); top != nullptr;
                 top = nearest(tops, parent_of(top->first))) {
                for (const std::string &point : top->second) {
                    found[rebased(trail.second, top->first, point)] |= is_partition;
                }
            }
        }
        return found;
    }

    // Empty if the files at that path may go to the area's project.
    [[nodiscard]] std::string conflict_at(const std::string &path, bool is_partition, const std::string &top,
                                          const Area &area) const {
        const auto status = Entry{AT_FDCWD, path}.status();
        if (!status && (status.error().code == ENOENT || status.error().code == ENOTDIR) && path != top) {
            return "";
        }
        if (status && S_ISLNK(status->st_mode) && path == top) {
            const std::string target = site::resolve(path).path;
            const std::string cause = other_owner(target, target, area);
            return cause.empty() ? "" : fmt::format("is a symlink to {}, which {}", quote(target), cause);
        }
        if (std::string cause = other_owner(path, top, area); !cause.empty() || !area.is_session) {
            return cause;
        }
        const policy::FsPath volume = mounts_.fs_paths_to(plan_.source()).front();
        const policy::FsPath trail = mounts_.fs_paths_to(path).front();
        const auto &snapshots = site_.owners.snapshot_names();
        if (policy::names_a_snapshot(trail.path, snapshots) && !policy::names_a_snapshot(volume.path, snapshots)) {
            return "is a mount of a snapshot, which may hold any project's files";
        }
        if (owner_of(path, mounts_, site_.owners).value_or(Owners::Root()).project == area.project) {
            return ""; // the project can read all of it today
        }
        if (is_partition) {
            return "is a partitioned directory, whose children have owners of their own";
        }
        // A server may export one directory under several names.
        const std::string &type = mounts_.type_at(path);
        if (trail.device != volume.device && (is_stacked(type) || (path != top && os::is_remote({.type = type})))) {
            return fmt::format("is a mount of type {}, which may show any project's files", quote(type));
        }
        return "";
    }

    // `top` is the area's own directory. If no project owns that, the map may give it one.
    [[nodiscard]] std::string other_owner(const std::string &path, const std::string &top, const Area &area) const {
        const auto declared = owner_of(path, mounts_, site_.owners);
        if (declared && !declared->project.empty() && declared->project != area.project) {
            return declared->path == path
                       ? "belongs to project " + declared->project
                       : fmt::format("belongs to project {}, by its root {}", declared->project, quote(declared->path));
        }
        const auto planned = owner_of(path, mounts_, planned_);
        if (planned && planned->project != area.project) {
            return fmt::format("shows files of {}, which goes to project {}", quote(planned->path), planned->project);
        }
        if (!declared || !declared->project.empty() || is_assigned(declared->path, top, area)) {
            return "";
        }
        return fmt::format("shows files of {}, which is hidden from all projects", quote(declared->path));
    }

    // Whether the map gives that ownerless root, or the area's part of it, to the area's project.
    [[nodiscard]] bool is_assigned(const std::string &root, const std::string &top, const Area &area) const {
        if (is_within(top, root)) {
            return true;
        }
        // The volume may be a second mount of the root's, but the area itself may not be mounted from a hidden place.
        const policy::FsPath above = mounts_.fs_paths_to(parent_of(top)).front();
        const bool is_mount_point =
            mounts_.fs_paths_to(top).front() != policy::FsPath{above.device, child_of(above.path, name_of(top))};
        if (!is_mount_point && owner_of(top, mounts_, site_.owners).value_or(Owners::Root()).path == root) {
            return true;
        }
        // In a partitioned directory, a session that holds a root has no owner as a whole, nor do its other children.
        const auto *holder = nearest(areas_, root);
        return holder != nullptr && holder->second.project == area.project &&
               (holder->first == root || !site_.owners.roots().contains(root));
    }

    const Plan &plan_;
    const site::Site &site_;
    policy::Mounts mounts_;
    PathMap<Area> areas_;
    Owners planned_; // each area, as a root of its project
};

} // namespace

std::optional<Owners::Root> owner_of(const std::string &path, const policy::Mounts &mounts, const Owners &owners) {
    return policy::Place(mounts.fs_paths_to(path), mounts, owners.snapshot_names()).owner(owners);
}

Result<std::vector<ForeignTree>> find_foreign_trees(const Plan &plan, const site::Site &site) {
    return TreeSearch(plan, site).run();
}

} // namespace bulkhead::migrate
