#include "agent/daemon/projects.h"

#include "agent/kernel/locate.h"
#include "agent/kernel/notes.h"
#include "agent/os/mounts.h"
#include "policy/glob.h"
#include "policy/text.h"

namespace bulkhead::daemon {
namespace {

// An object has one name of its own, and one where a filesystem is mounted in its place.
void add_names(const kernel::Location &location, std::set<std::string> &names) {
    for (const kernel::View &view : location) {
        names.insert(view.names.empty() ? "/" : view.names.back());
    }
}

} // namespace

kernel::Mark mark_of(unsigned rights, bool pinned, size_t number) {
    return {static_cast<uint16_t>(BH_EDGE_VALUE | (pinned ? BH_EDGE_PINNED : 0)), static_cast<uint16_t>(rights),
            static_cast<uint32_t>(number)};
}

Projects::Projects(const kernel::Programs &programs, kernel::TreeStore &trees, audit::Labels &labels,
                   OwnFiles own_files)
    : programs_(&programs), trees_(&trees), labels_(&labels), own_files_(std::move(own_files)) {
    for (const auto &[id, name] : kernel::read_notes(programs, kernel::Note::project_name)) {
        ids_[name] = id;
        labels.set_project(id, name);
    }
}

Result<uint32_t> Projects::id_of(const std::string &name) {
    if (!ids_.contains(name)) {
        TRY(kernel::write_note(*programs_, kernel::Note::project_name, ids_.size() + 1, name));
        labels_->set_project(ids_.size() + 1, name);
        ids_.emplace(name, ids_.size() + 1);
    }
    return ids_.at(name);
}

Result<const policy::Project *> Projects::find(const std::string &name) const {
    const auto found = config_.projects.find(name);
    if (found == config_.projects.end()) {
        return fail("the agent knows no project {}", inert(name));
    }
    return &found->second;
}

Result<std::vector<bh_pattern>> Projects::patterns() {
    std::vector<bh_pattern> patterns;
    const auto add = [&](const std::vector<std::string> &globs, uint32_t project, uint32_t flags) -> Result<> {
        for (const std::string &glob : globs) {
            bh_pattern &pattern = patterns.emplace_back(TRY(policy::compile_glob(glob)));
            pattern.project = project;
            pattern.flags = flags;
        }
        return {};
    };
    TRY(add(config_.settings.guard, 0, BH_GUARD));
    TRY(add(config_.settings.exempt.cgroups, 0, BH_EXEMPT));
    for (const auto &[name, project] : config_.projects) {
        const uint32_t id = TRY(id_of(name));
        TRY(add(project.match.cgroups, id, 0));
    }
    return patterns;
}

Result<> Projects::add_owners(const policy::Site &site, kernel::Generation &generation) {
    for (const auto &[path, root] : site.owners.roots()) {
        const uint32_t id = TRY(id_of(root.project));
        const kernel::Location location = TRY(kernel::locate(*programs_, path));
        const uint32_t holder = generation.owners.owner_at(location);
        if (generation.owners.add(location, mark_of(0, true, id)) != id || (holder != 0 && holder != id)) {
            return fail("{}: through a mount, the root {} overlaps a root of another project", root.origin,
                        inert(path));
        }
        add_names(location, generation.root_names);
    }
    for (const auto &[path, unused] : site.owners.partitions()) {
        const kernel::Location location = TRY(kernel::locate(*programs_, path));
        generation.owners.add(location, {.flags = BH_EDGE_PARTITION | BH_EDGE_PINNED});
        add_names(location, generation.partition_names);
    }
    for (const auto &[path, root] : site.owners.roots()) {
        for (auto way = policy::parent_of(path); policy::nearest(site.owners.partitions(), way) != nullptr;
             way = policy::parent_of(way)) {
            generation.partition_names.emplace(way.substr(way.rfind('/') + 1));
        }
    }
    TRY(add_mounts_under_roots(site, generation.owners));
    return add_own_files(generation.owners);
}

// A filesystem that lives beneath a root belongs to the project wherever else it is mounted.
Result<> Projects::add_mounts_under_roots(const policy::Site &site, kernel::Tree &owners) {
    const std::vector<os::Mount> mounts = TRY(os::read_mounts());
    std::map<std::string, os::Mount> on_top;
    for (const os::Mount &mount : mounts) {
        on_top[mount.point] = mount;
    }
    for (const os::Mount &mount : os::home_mounts(mounts)) {
        const auto root = site.owners.root_of(mount.point);
        if (root && on_top.at(mount.point) == mount && mount.type != "autofs") {
            const uint32_t id = root->project.empty() ? BH_UNCLAIMED : TRY(id_of(root->project));
            owners.add(TRY(kernel::locate(*programs_, mount.point)), {.flags = BH_EDGE_VALUE, .value = id});
        }
    }
    return {};
}

Result<> Projects::add_own_files(kernel::Tree &owners) const {
    constexpr uint16_t own = BH_EDGE_AGENT | BH_EDGE_PINNED;
    for (const std::string &path : own_files_.paths) {
        owners.add(TRY(kernel::locate(*programs_, policy::resolve(path).path)), {.flags = own});
    }
    owners.add(TRY(kernel::locate(*programs_, policy::resolve(own_files_.state_directory).path)),
               {.flags = own | BH_EDGE_SECRET});
    owners.add(TRY(kernel::locate(*programs_, policy::resolve(own_files_.socket).path)), {.flags = own | BH_EDGE_DOOR});
    return {};
}

Result<> Projects::anchor() {
    policy::Site site = TRY(policy::resolve_site(config_));
    kernel::Generation generation;
    generation.patterns = TRY(patterns());
    TRY(add_owners(site, generation));

    std::map<std::string, kernel::Location> located; // projects have most paths in common
    for (const auto &[name, entries] : site.entries) {
        const uint32_t id = TRY(id_of(name));
        kernel::Tree tree;
        for (const auto &[path, rule] : policy::compile_rules(entries)) {
            if (!located.contains(path)) {
                located.emplace(path, TRY(kernel::locate(*programs_, path)));
            }
            tree.add(located.at(path), mark_of(rule.rights, rule.pinned, labels_->add_project_rule(id, rule.origin)));
        }
        generation.projects.push_back({id, tree.edges(), config_.projects.at(name).audit});
    }
    TRY(trees_->publish(generation));
    site_ = std::move(site);
    owners_ = std::move(generation.owners);
    return {};
}

Result<> Projects::switch_to(policy::Config config) {
    std::swap(config_, config);
    auto anchored = anchor();
    if (!anchored) {
        config_ = std::move(config);
    }
    return anchored;
}

} // namespace bulkhead::daemon
