#include "policy/decision/subject.h"

namespace bulkhead::policy {
namespace {

std::string map_path(const std::string &path, const std::vector<View> &views, std::string View::*from,
                     std::string View::*to) {
    const View *found = nullptr;
    for (const View &view : views) {
        if (is_within(path, view.*from) && (found == nullptr || (view.*from).size() > (found->*from).size())) {
            found = &view;
        }
    }
    return found == nullptr ? path : rebased(path, found->*from, found->*to);
}

Mounts mount_table_of(const OwnMounts &own, const Mounts &node) {
    Mounts viewed = node;
    for (const View &view : own.views) {
        viewed.bind(node, view.source, view.target);
    }
    std::set<std::string> points = own.kept; // a directory sorts before what it holds
    for (const auto &[path, rule] : own.private_directories) {
        points.insert(path);
    }
    Mounts table = viewed;
    for (const std::string &point : points) {
        own.kept.contains(point) ? table.bind(viewed, point, point) : table.mount_empty(point);
    }
    return table;
}

} // namespace

const std::vector<std::string> &mode_names() {
    static const std::vector<std::string> names = {"enforce", "audit", "ownership"};
    return names;
}

std::string mode_name(Mode mode) {
    return mode_names().at(static_cast<size_t>(mode));
}

std::string behind_views(const std::string &path, const std::vector<View> &views) {
    return map_path(path, views, &View::target, &View::source);
}

std::string through_views(const std::string &path, const std::vector<View> &views) {
    return map_path(path, views, &View::source, &View::target);
}

const RuleSet::value_type *OwnMounts::private_at(std::string_view path) const {
    for (; !path.empty() && !kept.contains(std::string(path)); path = parent_of(path)) {
        if (const auto found = private_directories.find(path); found != private_directories.end()) {
            return &*found;
        }
    }
    return nullptr;
}

std::string OwnMounts::on_node(const std::string &path) const {
    const auto inside = kept.lower_bound(child_of(path, ""));
    const bool leads_to_kept = inside != kept.end() && is_within(*inside, path);
    const bool is_there = private_at(path) == nullptr || private_directories.contains(path) || leads_to_kept;
    return is_there ? behind_views(path, views) : "";
}

ProjectTerms ProjectTerms::without_presets() const {
    ProjectTerms terms = *this;
    if (terms.entries) {
        std::erase_if(*terms.entries, [](const Entry &entry) { return entry.from_preset; });
    }
    return terms;
}

Subject make_subject(const ProjectTerms &project, Confinement confinement, const Mounts &node) {
    Subject subject{.project = project.name,
                    .mode = project.mode,
                    .project_file = project.file,
                    .sandboxes = std::move(confinement.sandboxes),
                    .mounts = std::move(confinement.mounts)};
    if (project.entries) {
        subject.project_rules = std::move(confinement.grants);
        subject.project_rules->merge(compile_rules(*project.entries)); // where both name a path, the grant holds
    }
    if (!subject.mounts.views.empty() || !subject.mounts.private_directories.empty()) {
        subject.mount_table = mount_table_of(subject.mounts, node);
    }
    return subject;
}

} // namespace bulkhead::policy
