#include "agent/maps/registry.h"

namespace bulkhead::maps {

void Registry::set_project(uint32_t id, std::string name) {
    const std::scoped_lock lock(mutex_);
    projects_[id] = std::move(name);
}

void Registry::add_rules(compile::RuleOrigins &origins, bool replaces) {
    const std::scoped_lock lock(mutex_);
    project_rules_.merge(origins);
    if (replaces) {
        for (auto &[key, origin] : origins) {
            project_rules_[key] = std::move(origin);
        }
    }
}

void Registry::add_recorded(const std::map<uint32_t, site::Recorded> &paths) {
    const std::scoped_lock lock(mutex_);
    for (const auto &[number, recorded] : paths) {
        recorded_[number] = recorded;
    }
}

site::Recorded Registry::recorded(uint32_t number) const {
    const std::scoped_lock lock(mutex_);
    const auto found = recorded_.find(number);
    return found == recorded_.end() ? site::Recorded() : found->second;
}

std::set<std::string> Registry::projects_recording_within(const std::string &directory) const {
    const std::scoped_lock lock(mutex_);
    std::set<std::string> projects;
    for (const auto &[number, recorded] : recorded_) {
        if (is_within(recorded.path, directory)) {
            projects.insert(recorded.project);
        }
    }
    return projects;
}

void Registry::set_workload(uint64_t cgroup, Workload workload) {
    const std::scoped_lock lock(mutex_);
    workloads_[cgroup] = std::make_shared<const Workload>(std::move(workload));
}

void Registry::forget_workload(uint64_t cgroup) {
    const std::scoped_lock lock(mutex_);
    workloads_.erase(cgroup);
}

std::string Registry::project(uint32_t id) const {
    const std::scoped_lock lock(mutex_);
    const auto found = projects_.find(id);
    return found == projects_.end() ? "" : found->second;
}

std::shared_ptr<const Workload> Registry::workload(uint64_t cgroup) const {
    static const auto none = std::make_shared<const Workload>();
    const std::scoped_lock lock(mutex_);
    const auto found = workloads_.find(cgroup);
    return found == workloads_.end() ? none : found->second;
}

bool Registry::has_workload(uint64_t cgroup) const {
    const std::scoped_lock lock(mutex_);
    return workloads_.contains(cgroup);
}

std::string Registry::rule(const bh_event &event) const {
    if (event.set > 1) {
        const auto holder = workload(event.cgroup);
        const size_t set = event.set - 2;
        return set < holder->sets.size() && event.rule < holder->sets[set].size() ? holder->sets[set][event.rule].origin
                                                                                  : "";
    }
    const std::scoped_lock lock(mutex_);
    auto found = project_rules_.find({event.project, event.rule});
    found = found != project_rules_.end() ? found : project_rules_.find({0, event.rule});
    return event.set == 0 || found == project_rules_.end() ? "" : found->second;
}

} // namespace bulkhead::maps
