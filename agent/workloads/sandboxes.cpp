#include "agent/workloads/sandboxes.h"

#include <sys/inotify.h>

namespace bulkhead::daemon {

constexpr auto sandbox_record = maps::Handover::Kind::sandbox;

Sandboxes::Sandboxes(os::Cgroups &cgroups, maps::Bindings &bindings, maps::Handover &handover, maps::TreeStore &trees,
                     maps::Registry &registry)
    : cgroups_(cgroups), bindings_(bindings), handover_(handover), trees_(trees), registry_(registry),
      inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    const auto bound = bindings.all();
    std::multiset<uint32_t> in_use;
    for (const auto &[cgroup, binding] : bound) {
        if (binding.rules != 0) {
            in_use.insert(binding.rules);
        }
    }
    trees.adopt(in_use);
    for (auto &[cgroup, record] : read_records(handover, sandbox_record)) {
        registry.set_workload(cgroup, std::move(record.workload));
        track(cgroup, {record.path, bound.contains(cgroup) ? bound.at(cgroup).rules : 0, record.parent});
    }
}

// Without a watch, on_tick() finds the sandbox's end.
void Sandboxes::track(uint64_t cgroup, Sandbox sandbox) {
    const std::string events = cgroups_.mount_point() + sandbox.path + "/cgroup.events";
    sandbox.watch = inotify_add_watch(inotify_.get(), events.c_str(), IN_MODIFY);
    watched_[sandbox.watch] = cgroup;
    running_[cgroup] = std::move(sandbox);
}

Result<> Sandboxes::enter(const os::Cgroup &cgroup, pid_t pid, uint32_t project, const maps::Workload &workload) {
    const Sandbox &sandbox = running_.at(cgroup.id);
    TRY(write_record(handover_, sandbox_record, cgroup.id, {sandbox.path, sandbox.parent, workload}));
    registry_.set_workload(cgroup.id, workload);
    // This also clears what a pattern made of the new name, which must give the caller nothing.
    TRY(bindings_.write(cgroup, {.project = project, .rules = sandbox.rules}));
    // Slurm signals, kills and accounts only the processes that its own cgroups list.
    TRY(workload.job.empty() ? Result<>() : cgroups_.make_threaded(cgroup));
    return cgroups_.add_process(cgroup, pid);
}

Result<> Sandboxes::start(const os::Cgroup &parent, pid_t pid, const NewSandbox &sandbox) {
    maps::Workload workload = *registry_.workload(holder_of(registry_, cgroups_, parent.path));
    workload.job = workload.job.empty() ? os::job_of_cgroup(parent.path) : workload.job;
    workload.session = sandbox.session.empty() ? workload.session : sandbox.session;
    workload.mounts = sandbox.mounts ? sandbox.mounts : workload.mounts;
    uint32_t rules = 0;
    if (sandbox.tree) {
        rules = TRY(trees_.acquire_for_sandbox(sandbox.tree->edges()));
        workload.sets.push_back(sandbox.rules);
    }
    const auto cgroup = cgroups_.make_child(parent.path);
    if (!cgroup) {
        trees_.release(rules);
        return Failure(cgroup.error());
    }
    track(cgroup->id, {cgroup->path, rules, parent.id});
    auto entered = enter(*cgroup, pid, sandbox.project, workload);
    if (!entered) {
        remove_if_empty(cgroup->id);
    }
    return entered;
}

Result<> Sandboxes::match_other_cgroups() {
    for (const std::string &path : cgroups_.descendants("/")) {
        const auto cgroup = cgroups_.open(path);
        if (!cgroup || contains(cgroup->id)) {
            continue;
        }
        if (auto matched = bindings_.match_patterns(*cgroup); !matched && matched.error().code != ENOENT) {
            return matched;
        }
    }
    return {};
}

// The kernel refuses to remove a cgroup that is in use, and unbinds one that it removes.
void Sandboxes::remove_if_empty(uint64_t cgroup) {
    for (auto found = running_.find(cgroup); found != running_.end(); found = running_.find(cgroup)) {
        const Sandbox sandbox = found->second;
        const auto removed = cgroups_.remove(sandbox.path);
        if (!removed && (removed.error().code != ENOENT || bindings_.contains(cgroup))) {
            return;
        }
        inotify_rm_watch(inotify_.get(), sandbox.watch);
        watched_.erase(sandbox.watch);
        trees_.release(sandbox.rules);
        handover_.erase(sandbox_record, cgroup);
        ended_.emplace_back(std::chrono::steady_clock::now(), cgroup);
        running_.erase(found);
        listener_(sandbox.path);
        cgroup = sandbox.parent;
    }
}

void Sandboxes::on_events() {
    // An event on a watched file carries no name, so all have one size.
    for (inotify_event event{}; read(inotify_.get(), &event, sizeof(event)) == sizeof(event);) {
        if (const auto found = watched_.find(event.wd); found != watched_.end()) {
            remove_if_empty(found->second);
        }
    }
}

void Sandboxes::on_tick() {
    std::vector<uint64_t> cgroups;
    cgroups.reserve(running_.size());
    for (const auto &[cgroup, sandbox] : running_) {
        cgroups.push_back(cgroup);
    }
    for (const uint64_t cgroup : cgroups) {
        remove_if_empty(cgroup);
    }
    for (; !ended_.empty() && ended_.front().first + time_to_forget < std::chrono::steady_clock::now();
         ended_.pop_front()) {
        registry_.forget_workload(ended_.front().second);
    }
}

} // namespace bulkhead::daemon
