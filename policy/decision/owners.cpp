#include "policy/decision/owners.h"

#include "base/text.h"

namespace bulkhead::policy {

Result<> Owners::add_root(const std::string &project, const Entry &root) {
    const auto is_other = [&](const Claim &claim) { return claim.project != project; };
    const auto *above = nearest(roots_, root.path);
    if (const auto *other =
            above != nullptr && is_other(above->second) ? above : first_within(roots_, root.path, is_other)) {
        return fail("{}: the root {} of {} overlaps the root {} of {} ({})", root.origin, inert(root.path), project,
                    inert(other->first), other->second.project, other->second.origin);
    }
    roots_.emplace(root.path, Claim{project, root.origin});
    return {};
}

void Owners::add_partition(const std::string &directory) {
    partitions_.emplace(directory, true);
}

std::optional<Owners::Root> Owners::root_of(std::string_view path) const {
    if (const auto *root = nearest(roots_, path)) {
        return Root{root->second, root->first};
    }
    // The directories that lead to a root must stay passable.
    if (nearest(partitions_, path) == nullptr || is_pinned(path)) {
        return std::nullopt;
    }
    while (!is_pinned(parent_of(path))) {
        path = parent_of(path);
    }
    return Root{{"", "partitioned"}, std::string(path)};
}

bool Owners::is_foreign(std::string_view project, std::string_view path) const {
    const auto root = root_of(path);
    return root && (root->project.empty() || root->project != project);
}

bool Owners::is_pinned(std::string_view path) const {
    const auto any = [](const auto & /*entry*/) { return true; };
    return any_within(roots_, path, any) || any_within(partitions_, path, any);
}

Result<> Owners::check_entries(std::string_view project, const Entries &entries) const {
    for (const Entry &entry : entries) {
        const auto root = root_of(entry.path);
        if (entry.from_preset || !root || !is_foreign(project, entry.path)) {
            continue;
        }
        if (root->project.empty()) {
            return fail("{}: {} lies in a partitioned directory, where only a project's roots can be used",
                        entry.origin, inert(entry.path));
        }
        return fail("{}: {} points into the root {} of project {}", entry.origin, inert(entry.path), inert(root->path),
                    root->project);
    }
    return {};
}

} // namespace bulkhead::policy
