#include "agent/workloads/sandboxes.h"

#include <sys/inotify.h>
#include <sys/stat.h>

namespace bulkhead::daemon {

constexpr auto sandbox_record = maps::PinnedStore::Kind::sandbox;

Sandboxes::Sandboxes(os::Cgroups &cgroups, maps::Bindings &bindings, maps::PinnedStore &pinned_store,
                     maps::TreeStore &trees, maps::Registry &registry)
    : cgroups_(cgroups), bindings_(bindings), pinned_store_(pinned_store), trees_(trees), registry_(registry),
      inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    const auto bound = bindings.all();
    std::multiset<uint32_t> in_use;
    for (const auto &[cgroup, binding] : bound) {
        if (binding.rules != 0) {
            in_use.insert(binding.rules);
        }
    }
    trees.adopt(in_use);
    for (auto &[cgroup, record] : read_records(pinned_store, sandbox_record)) {
        Sandbox sandbox{record.path, bound.contains(cgroup) ? bound.at(cgroup).rules : 0, record.parent};
        sandbox.is_launcher = bound.contains(cgroup) && (bound.at(cgroup).flags & BH_LAUNCHER) != 0;
        if (record.quota_uid) {
            sandbox.charge = {*record.quota_uid, sandbox.rules, trees.edges_of(sandbox.rules), bytes_of(record).size()};
        }
        registry.set_workload(cgroup, std::move(record.workload));
        track(cgroup, std::move(sandbox));
    }
}

// Without a watch, on_tick() finds the sandbox's end.
void Sandboxes::track(uint64_t cgroup, Sandbox sandbox) {
    const std::string events = cgroups_.mount_point() + sandbox.path + "/cgroup.events";
    sandbox.watch = inotify_add_watch(inotify_.get(), events.c_str(), IN_MODIFY);
    watched_[sandbox.watch] = cgroup;
    if (sandbox.charge) {
        quotas_.charge(*sandbox.charge);
    }
    running_[cgroup] = std::move(sandbox);
}

Result<> Sandboxes::enter(const os::Cgroup &cgroup, pid_t pid, const NewSandbox &wanted, const Record &record) {
    const maps::Workload &workload = record.workload;
    const Sandbox &sandbox = running_.at(cgroup.id);
    TRY(write_record(pinned_store_, sandbox_record, cgroup.id, record));
    registry_.set_workload(cgroup.id, workload);
    // This also clears any match of the new cgroup's name with a pattern, which must give the caller no rights.
    TRY(bindings_.write(cgroup, {.project = wanted.project, .rules = sandbox.rules, .flags = wanted.flags}));
    // Slurm signals, kills and accounts only the processes that its own cgroups list.
    if (!workload.job.empty()) {
        TRY(cgroups_.make_threaded(cgroup));
    }
    return cgroups_.add_process(cgroup, pid);
}

// A user can give the cgroups that are delegated to them any name, but cannot make one that is root's.
static std::string job_without_plugin(const os::Cgroups &cgroups, const std::string &path) {
    constexpr std::string_view scope_end = "slurmstepd.scope";
    std::string job = os::job_of_cgroup(path);
    const auto scope = job.empty()
                           ? fail("")
                           : cgroups.open(path.substr(0, path.find(fmt::format("{}/", scope_end)) + scope_end.size()));
    struct stat status{};
    return scope && fstat(scope->fd.get(), &status) == 0 && status.st_uid == 0 ? job : "";
}

Result<> Sandboxes::start(const os::Cgroup &parent, pid_t pid, const NewSandbox &sandbox) {
    Record record{parent.path, parent.id, *registry_.workload(workload_cgroup_of(registry_, cgroups_, parent.path)),
                  sandbox.quota_uid};
    maps::Workload &workload = record.workload;
    workload.job = workload.job.empty() ? job_without_plugin(cgroups_, parent.path) : workload.job;
    workload.session = sandbox.session.empty() ? workload.session : sandbox.session;
    workload.mounts = sandbox.mounts.value_or(workload.mounts);
    workload.has_relay |= sandbox.has_relay;
    const std::vector<compile::Edge> edges = sandbox.tree ? sandbox.tree->edges() : std::vector<compile::Edge>();
    if (sandbox.tree) {
        workload.sets.push_back(sandbox.rules);
    }
    std::optional<QuotaTracker::Charge> charge;
    if (sandbox.quota_uid) {
        charge = {*sandbox.quota_uid, trees_.id_of(edges), edges.size(), bytes_of(record).size()};
        TRY(quotas_.admit(*charge, sandbox.quotas));
    }
    const uint32_t rules = sandbox.tree ? TRY(trees_.acquire_for_sandbox(edges)) : 0;
    const auto cgroup = cgroups_.make_child(parent.path, "bulkhead-");
    if (!cgroup) {
        trees_.release(rules);
        return Failure(cgroup.error());
    }
    if (charge) {
        charge->tree = rules;
    }
    record.path = cgroup->path;
    track(cgroup->id, {cgroup->path, rules, parent.id, charge, (sandbox.flags & BH_LAUNCHER) != 0});
    auto entered = enter(*cgroup, pid, sandbox, record);
    if (!entered) {
        remove_if_empty(cgroup->id);
    }
    return entered;
}

std::optional<uid_t> Sandboxes::quota_uid_in(uint64_t cgroup, std::optional<uid_t> caller) const {
    return contains(cgroup) && running_.at(cgroup).charge ? running_.at(cgroup).charge->user : caller;
}

std::string Sandboxes::path_of(uint64_t cgroup, uint64_t parent) const {
    const auto found = running_.find(cgroup);
    if (found == running_.end()) {
        return "";
    }
    const uint64_t above = found->second.parent;
    return above == parent || (contains(above) && running_.at(above).parent == parent) ? found->second.path : "";
}

Result<> Sandboxes::for_other_cgroups(const std::function<Result<>(const os::Cgroup &)> &visit) const {
    for (const std::string &path : cgroups_.descendants("/")) {
        const auto cgroup = cgroups_.open(path);
        if (!cgroup || contains(cgroup->id)) {
            continue;
        }
        if (auto matched = visit(*cgroup); !matched && matched.error().code != ENOENT) {
            return matched;
        }
    }
    return {};
}

Result<> Sandboxes::match_other_cgroups() {
    return for_other_cgroups([this](const os::Cgroup &cgroup) { return bindings_.match_patterns(cgroup); });
}

void Sandboxes::retry_overflowed() {
    constexpr int rest_per_retry = 5;
    if (const auto start = std::chrono::steady_clock::now();
        start >= next_retry_ && bindings_.overflow().cgroups != 0) {
        // After an error they stay refused, and counted.
        static_cast<void>(for_other_cgroups(std::bind_front(&maps::Bindings::retry_overflowed, &bindings_)));
        next_retry_ = start + (std::chrono::steady_clock::now() - start) * rest_per_retry;
    }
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
        if (sandbox.charge) {
            quotas_.refund(*sandbox.charge);
        }
        pinned_store_.erase(sandbox_record, cgroup);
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
    for (; !ended_.empty() && ended_.front().first + ended_workload_lifetime < std::chrono::steady_clock::now();
         ended_.pop_front()) {
        registry_.forget_workload(ended_.front().second);
    }
}

} // namespace bulkhead::daemon
