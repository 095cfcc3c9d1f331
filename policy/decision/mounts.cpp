#include "policy/decision/mounts.h"

#include <algorithm>
#include <set>

namespace bulkhead::policy {
namespace {

// NFS gives "/" as the root of every mount, and the directory that it shows as part of the source.
std::string top_of(const os::Mount &mount) {
    const size_t colon = mount.type.starts_with("nfs") ? mount.source.find(":/") : std::string::npos;
    const std::string top = colon == std::string::npos ? mount.root : mount.source.substr(colon + 1);
    return normal_path(top).value_or("/" + mount.id); // a namespace's file, say, which holds nothing else
}

std::string private_device(const std::string &point) {
    return "private " + point;
}

// Orders each mount after all that it covers. Of two siblings, the one with the shorter mount point came later.
std::vector<const os::Mount *> in_mounting_order(const std::vector<os::Mount> &table) {
    std::set<std::string_view> ids;
    for (const os::Mount &mount : table) {
        ids.insert(mount.id);
    }
    std::map<std::string_view, std::vector<const os::Mount *>> children;
    for (const os::Mount &mount : table) {
        const bool has_parent = mount.parent != mount.id && ids.contains(mount.parent);
        children[has_parent ? std::string_view(mount.parent) : ""].push_back(&mount);
    }
    std::vector<const os::Mount *> order;
    std::vector<const os::Mount *> pending_mounts; // a stack
    for (std::string_view parent;; parent = order.back()->id) {
        if (auto found = children.extract(parent)) {
            std::ranges::stable_sort(found.mapped(), {}, [](const os::Mount *mount) { return mount->point.size(); });
            std::ranges::copy(found.mapped(), std::back_inserter(pending_mounts));
        }
        if (pending_mounts.empty()) {
            return order;
        }
        order.push_back(pending_mounts.back());
        pending_mounts.pop_back();
    }
}

} // namespace

Mounts::Mounts() : stacks_{{"/", {Tree{{"", "/"}}}}} {}

Mounts::Mounts(const std::vector<os::Mount> &table) : Mounts() {
    std::set<std::string> homes;
    for (const os::Mount &home : os::home_mounts(table)) {
        homes.insert(home.id);
    }
    for (const os::Mount *each : in_mounting_order(table)) {
        mount(each->point,
              {{each->device, top_of(*each)}, each->type, homes.contains(each->id) && each->type != "autofs"});
    }
}

void Mounts::mount(const std::string &point, Tree tree) {
    const std::string inside = child_of(point, "");
    for (auto at = stacks_.lower_bound(inside); at != stacks_.end() && at->first.starts_with(inside);) {
        at = stacks_.erase(at);
    }
    std::vector<Tree> &stack = stacks_[point];
    if (!stack.empty()) {
        stack.back().is_home = false;
    }
    stack.push_back(std::move(tree));
}

void Mounts::bind(const Mounts &from, const std::string &source, const std::string &target) {
    mount(target, {from.fs_paths_to(source).front(), from.type_at(source)});
    for (auto at = from.stacks_.upper_bound(child_of(source, ""));
         at != from.stacks_.end() && is_within(at->first, source); ++at) {
        stacks_[rebased(at->first, source, target)] = at->second;
    }
}

void Mounts::mount_empty(const std::string &point) {
    mount(point, {{private_device(point), "/"}, "tmpfs"});
    private_points_.push_back(point);
}

std::vector<FsPath> Mounts::fs_paths_to(std::string_view path) const {
    std::vector<FsPath> trails;
    for (const auto *above = nearest(stacks_, path); above != nullptr;
         above = nearest(stacks_, parent_of(above->first))) {
        for (auto tree = above->second.rbegin(); tree != above->second.rend(); ++tree) {
            trails.push_back({tree->top.device, rebased(path, above->first, tree->top.path)});
        }
    }
    return trails;
}

// A rule for a private directory is for its tmpfs, and not for the files that this covers, which another mount may
// still show. So they lie under a name that no rule can have.
std::string Mounts::alias_through(const FsPath &trail, const std::string &point, const Tree &tree) const {
    std::string path = rebased(trail.path, tree.top.path, point);
    for (const std::string &covered : private_points_) {
        if (covered.size() >= point.size() && is_within(path, covered) && tree.top.device != private_device(covered)) {
            return path.insert(covered.size(), 1, covered_mark);
        }
    }
    return path;
}

std::vector<Alias> Mounts::aliases_of(const FsPath &trail) const {
    std::vector<Alias> aliases;
    for (const auto &[point, stack] : stacks_) {
        for (const Tree &tree : stack) {
            if (tree.top.device == trail.device && is_within(trail.path, tree.top.path)) {
                aliases.push_back({alias_through(trail, point, tree), point, tree.is_home});
            }
        }
    }
    return aliases;
}

std::vector<std::string> Mounts::points_beneath(const FsPath &trail) const {
    std::vector<std::string> points;
    for (const auto &[point, stack] : stacks_) {
        if (std::ranges::any_of(stack, [&](const Tree &tree) {
                return tree.top.device == trail.device && is_within(tree.top.path, trail.path);
            })) {
            points.push_back(point);
        }
    }
    return points;
}

bool Mounts::has_mount_inside(std::string_view directory) const {
    const auto is_inside = [](std::string_view path, std::string_view tree) {
        return path != tree && is_within(path, tree);
    };
    const std::vector<FsPath> trails = fs_paths_to(directory);
    const auto shows_part = [&](const Tree &tree) {
        return std::ranges::any_of(trails, [&](const FsPath &trail) {
            return tree.top.device == trail.device && is_inside(tree.top.path, trail.path);
        });
    };
    return std::ranges::any_of(stacks_, [&](const auto &stack) {
        return is_inside(stack.first, directory) || std::ranges::any_of(stack.second, shows_part);
    });
}

std::vector<std::string> Mounts::paths_of(const Mounts &other, std::string_view path) const {
    const FsPath trail = other.fs_paths_to(path).front();
    std::vector<std::string> paths;
    for (Alias &alias : aliases_of(trail)) {
        if (fs_paths_to(alias.path).front() == trail) { // or another mount covers it
            paths.push_back(std::move(alias.path));
        }
    }
    return paths;
}

const std::string &Mounts::type_at(std::string_view path) const {
    return nearest(stacks_, path)->second.back().type;
}

std::vector<std::string> Mounts::points() const {
    std::vector<std::string> points;
    std::ranges::transform(stacks_, std::back_inserter(points), [](const auto &stack) { return stack.first; });
    return points;
}

} // namespace bulkhead::policy
