#include "agent/workloads/sandboxes.h"

#include "agent/kernel/bindings.h"
#include "agent/workloads/record.h"

#include <sys/inotify.h>

namespace bulkhead::daemon {

Sandboxes::Sandboxes(const kernel::Programs &programs, kernel::TreeStore &trees, audit::Labels &labels,
                     os::Cgroups cgroups)
    : programs_(&programs), trees_(&trees), labels_(&labels), cgroups_(std::move(cgroups)),
      inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    const auto bindings = kernel::all_bindings(programs);
    std::multiset<uint32_t> in_use;
    for (const auto &[cgroup, binding] : bindings) {
        if (binding.rules != 0) {
            in_use.insert(binding.rules);
        }
    }
    trees.adopt(in_use);
    for (auto &[cgroup, note] : read_label_notes(programs, kernel::Note::sandbox)) {
        labels.set_sandbox(cgroup, std::move(note.labels));
        track(cgroup, {note.path, bindings.contains(cgroup) ? bindings.at(cgroup).rules : 0, note.parent});
    }
}

// Without a watch, on_tick() finds the sandbox's end.
void Sandboxes::track(uint64_t cgroup, Sandbox sandbox) {
    const std::string events = cgroups_.mount_point() + sandbox.path + "/cgroup.events";
    sandbox.watch = inotify_add_watch(inotify_.get(), events.c_str(), IN_MODIFY);
    watched_[sandbox.watch] = cgroup;
    running_[cgroup] = std::move(sandbox);
}

Result<> Sandboxes::enter(const os::Cgroup &cgroup, pid_t pid, uint32_t project, const audit::SandboxLabels &labels) {
    const Sandbox &sandbox = running_.at(cgroup.id);
    TRY(write_label_note(*programs_, kernel::Note::sandbox, cgroup.id, {sandbox.path, sandbox.parent, labels}));
    labels_->set_sandbox(cgroup.id, labels);
    // This also clears what a pattern made of the new name, which must give the caller nothing.
    TRY(kernel::write_binding(*programs_, cgroup, {.project = project, .rules = sandbox.rules}));
    // Slurm signals, kills and accounts only the processes that its own cgroups list.
    TRY(labels.job.empty() ? Result<>() : cgroup.make_threaded());
    return cgroup.add_process(pid);
}

Result<> Sandboxes::start(const os::Cgroup &parent, pid_t pid, const NewSandbox &sandbox) {
    audit::SandboxLabels labels = *labels_->sandbox(labelled_ancestor(*labels_, cgroups_, parent.path));
    labels.job = labels.job.empty() ? os::job_of_cgroup(parent.path) : labels.job;
    labels.session = sandbox.session.empty() ? labels.session : sandbox.session;
    uint32_t rules = 0;
    if (sandbox.rules) {
        rules = TRY(trees_->acquire_for_sandbox(sandbox.rules->edges()));
        labels.sets.push_back(sandbox.labels);
    }
    const auto cgroup = cgroups_.make_child(parent.path);
    if (!cgroup) {
        trees_->release(rules);
        return Failure(cgroup.error());
    }
    track(cgroup->id, {cgroup->path, rules, parent.id});
    auto entered = enter(*cgroup, pid, sandbox.project, labels);
    if (!entered) {
        remove_if_empty(cgroup->id);
    }
    return entered;
}

// The kernel refuses to remove a cgroup that is in use, and unbinds one that it removes.
void Sandboxes::remove_if_empty(uint64_t cgroup) {
    for (auto found = running_.find(cgroup); found != running_.end(); found = running_.find(cgroup)) {
        const Sandbox sandbox = found->second;
        const auto removed = cgroups_.remove(sandbox.path);
        if (!removed && (removed.error().code != ENOENT || kernel::has_binding(*programs_, cgroup))) {
            return;
        }
        inotify_rm_watch(inotify_.get(), sandbox.watch);
        watched_.erase(sandbox.watch);
        trees_->release(sandbox.rules);
        kernel::erase_note(*programs_, kernel::Note::sandbox, cgroup);
        ended_.emplace_back(std::chrono::steady_clock::now(), cgroup);
        running_.erase(found);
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
    for (; !ended_.empty() && ended_.front().first + label_lifetime < std::chrono::steady_clock::now();
         ended_.pop_front()) {
        labels_->forget_sandbox(ended_.front().second);
    }
}

} // namespace bulkhead::daemon
