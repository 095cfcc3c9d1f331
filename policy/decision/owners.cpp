#include "policy/decision/owners.h"

#include "base/text.h"
#include "policy/decision/patterns.h"

namespace bulkhead::policy {

Owners::Claim Owners::claim_of(const std::string &project, const Origin &origin) {
    auto &source = last_claim_.source_;
    if (!source || source->project != project || !source->file.has_source_of(origin)) {
        source = std::make_shared<const Claim::Source>(Claim::Source{project, origin});
    }
    last_claim_.line_ = origin.line();
    return last_claim_;
}

Result<> Owners::add_root(const std::string &project, const Entry &root) {
    const auto is_other = [&](const Claim &claim) { return claim.project() != project; };
    const auto *above = nearest(roots_, root.path);
    if (const auto *other =
            above != nullptr && is_other(above->second) ? above : first_within(roots_, root.path, is_other)) {
        return fail("{}: the root {} of {} overlaps the root {} of {} ({})", root.origin, quote(root.path), project,
                    quote(other->first), other->second.project(), other->second.origin());
    }
    roots_.emplace(root.path, claim_of(project, root.origin));
    return {};
}

void Owners::add_partition(const std::string &directory) {
    partitions_.emplace(directory, true);
}

void Owners::add_hidden_root(const Entry &root) {
    if (nearest(roots_, root.path) != nullptr || nearest(partitions_, root.path) != nullptr) {
        return;
    }
    if (is_protected(root.path)) {
        add_partition(root.path);
        hidden_parents_.emplace(root.path, root.origin);
    } else {
        hide(root.path, root.origin);
    }
}

std::optional<LivePath> Owners::live_path_of(const std::string &path) const {
    return live_path(path, snapshots_,
                     [&](std::string_view part) { return leads_into(roots_, part) || leads_into(partitions_, part); });
}

std::optional<Owners::Root> Owners::root_of(std::string_view path) const {
    if (const auto *root = nearest(roots_, path)) {
        return Root{root->second.project(), root->second.origin(), root->first};
    }
    // The directories that lead to a root must stay passable.
    const auto *partition = nearest(partitions_, path);
    if (partition == nullptr || is_protected(path)) {
        return std::nullopt;
    }
    while (!is_protected(parent_of(path))) {
        path = parent_of(path);
    }
    const auto hidden = hidden_parents_.find(partition->first);
    return hidden != hidden_parents_.end() ? Root{"", hidden->second, std::string(path)}
                                           : Root{"", "partitioned", std::string(path), true};
}

bool Owners::is_protected(std::string_view path) const {
    const auto any = [](const auto & /*entry*/) { return true; };
    return any_within(roots_, path, any) || any_within(partitions_, path, any);
}

Result<> Owners::check_entries(std::string_view project, const Entries &entries) const {
    for (const Entry &entry : entries) {
        if (const auto root = root_of(place_of(entry.path));
            !entry.from_preset && root && root->is_foreign_to(project)) {
            return points_into(entry, *root);
        }
    }
    return {};
}

Failure points_into(const Entry &entry, const Owners::Root &root) {
    if (root.is_partitioned) {
        return fail("{}: {} lies in a partitioned directory, where only a project's roots can be used", entry.origin,
                    quote(spelled(entry.path)));
    }
    if (root.project.empty()) {
        return fail("{}: {} lies in {}, which is hidden until a project takes it or it is released ({})", entry.origin,
                    quote(spelled(entry.path)), quote(root.path), root.origin);
    }
    return fail("{}: {} points into the root {} of project {}", entry.origin, quote(spelled(entry.path)),
                quote(root.path), root.project);
}

std::vector<std::string> find_spanning_rules(const Owners &owners, std::string_view project, const Entries &entries) {
    std::vector<std::string> warnings;
    for (const Entry &entry : entries) {
        if (entry.from_preset || (entry.kind != Kind::read_only && entry.kind != Kind::read_write)) {
            continue;
        }
        const std::string prefix = child_of(entry.path, "");
        for (auto root = owners.roots().lower_bound(prefix);
             root != owners.roots().end() && root->first.starts_with(prefix);) {
            if (const auto *partition = nearest(owners.partitions(), parent_of(root->first))) {
                root = owners.roots().lower_bound(partition->first + '0'); // '0' follows '/'
            } else if (root->second.project() == project) {
                ++root;
            } else {
                warnings.push_back(fmt::format("{}: {} spans other projects' roots in {}, and so reaches one that is "
                                               "removed by hand or, without bulkhead's agent, added later; list that "
                                               "directory under `partitioned` in agent.yaml",
                                               entry.origin, quote(entry.path), quote(parent_of(root->first))));
                break;
            }
        }
    }
    return warnings;
}

} // namespace bulkhead::policy
