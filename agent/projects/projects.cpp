#include "agent/projects/projects.h"

#include "base/mounts.h"
#include "base/text.h"

#include <algorithm>

namespace bulkhead::daemon {

Projects::Projects(maps::Locator &locator, maps::Handover &handover, maps::TreeStore &trees, maps::Registry &registry,
                   policy::AgentPaths agent)
    : locator_(locator), handover_(handover), trees_(trees), registry_(registry), agent_(std::move(agent)) {
    for (const auto &[id, name] : handover.read(maps::Handover::Kind::project_name)) {
        ids_[name] = id;
        registry.set_project(id, name);
    }
}

Result<uint32_t> Projects::id_of(const std::string &name) {
    if (!ids_.contains(name)) {
        TRY(handover_.write(maps::Handover::Kind::project_name, ids_.size() + 1, name));
        registry_.set_project(ids_.size() + 1, name);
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

Result<> Projects::anchor() {
    policy::Site site = TRY(policy::resolve_site(config_));
    for (const auto &[name, project] : config_.projects) {
        TRY(id_of(name));
    }
    TRY(trees_.publish(TRY(make_generation({locator_, config_, site, ids_, agent_, registry_}))));
    site_ = std::move(site);
    return {};
}

Result<maps::Location> Projects::find_room(const std::string &project, const std::string &path) const {
    const auto owns = [&](const auto &mount) { return mount.second == project; };
    const auto holds = [&](const std::string &other) { return is_within(path, other); };
    const auto is_inside = [&](const os::Mount &mount) { return is_within(mount.point, path); };
    TRY(find(project));
    maps::Location location = TRY(locator_.of_path(path));
    const uint32_t owner = owner_at(location);
    if (!site_.is_vacant(path) || (owner != 0 && owner != BH_UNCLAIMED) || !trees_.can_graft(location) ||
        std::ranges::any_of(config_.discovered, holds) || std::ranges::any_of(TRY(os::read_mounts()), is_inside) ||
        std::ranges::any_of(TRY(owned_mounts(site_.owners)), owns)) {
        return fail("{} bears on more than its own name", inert(path));
    }
    return location;
}

Result<> Projects::add_root(policy::Project grown) {
    const policy::Entry root = grown.roots.back();
    const maps::Location location = TRY(find_room(grown.name, root.path));
    const maps::Mark mark = maps::mark_of(policy::read_write_rights, true, ids_.at(grown.name));
    TRY(site_.add_root(grown.name, root));
    policy::Project &project = config_.projects.at(grown.name) = std::move(grown);
    for (const auto &[path, rule] : policy::compile_rules(site_.entries_of(project))) {
        if (!rule.from_preset) { // its line may have moved
            registry_.add_project_rule(mark.value, path, rule.origin);
        }
    }
    return trees_.graft(location, mark);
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
