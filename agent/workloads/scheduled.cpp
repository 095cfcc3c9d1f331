#include "agent/workloads/scheduled.h"

#include "base/text.h"

namespace bulkhead::daemon {

using std::chrono::steady_clock;

constexpr auto scheduled_record = maps::PinnedStore::Kind::scheduled;
// Each scheduled workload's binding has at least one of these.
constexpr uint32_t agents_flags = BH_OUTER_CGROUP | BH_EXEMPT_BY_AGENT | BH_GRANTS;

void NewScheduled::grant(const compile::Location &location, const std::string &path, const policy::Rule &rule) {
    workload.sets.resize(1);
    tree.add(location, compile::mark_of(rule.rights, rule.is_protected, workload.sets[0].size()));
    workload.sets[0].push_back({rule.origin, path, rule.rights & BH_RIGHTS});
}

ScheduledWorkloads::ScheduledWorkloads(maps::Bindings &bindings, maps::PinnedStore &pinned_store,
                                       maps::TreeStore &trees, maps::Registry &registry)
    : bindings_(bindings), pinned_store_(pinned_store), trees_(trees), registry_(registry) {
    const auto bound = bindings.all();
    for (auto &[cgroup, record] : read_records(pinned_store, scheduled_record)) {
        registry.set_workload(cgroup, std::move(record.workload));
        // Without these flags the cgroup has ended, or the last agent died before it bound it.
        if (const auto found = bound.find(cgroup); found != bound.end() && (found->second.flags & agents_flags) != 0) {
            running_[cgroup] = {record.path, found->second};
        } else {
            pinned_store.erase(scheduled_record, cgroup);
            retired_.push_back({steady_clock::now(), cgroup, 0});
        }
    }
}

Result<> ScheduledWorkloads::bind(const os::Cgroup &cgroup, const NewScheduled &scheduled) {
    const auto [own, effective] = TRY(bindings_.read(cgroup));
    if ((scheduled.flags & BH_OWN_PROJECT) == 0 && scheduled.project != 0 && effective.project != 0 &&
        effective.project != scheduled.project) {
        return fail("{} already belongs to project {}", quote(cgroup.path),
                    quote(registry_.project(effective.project)));
    }
    if ((own.project != 0 || own.rules != 0) && (own.flags & agents_flags) == 0) {
        return fail("{} is bound by `bind` or `run`, and would lose those rules", quote(cgroup.path));
    }
    maps::Workload workload = scheduled.workload;
    bh_binding binding{scheduled.project, own.matched, 0,
                       (own.flags & (BH_GUARD | BH_EXEMPT | BH_LOGIN | BH_JOB)) | scheduled.flags};
    if ((scheduled.flags & BH_GRANTS) != 0) {
        workload.sets.resize(1);
    }
    if ((scheduled.flags & BH_GRANTS) != 0 || scheduled.has_sandbox) {
        binding.rules = TRY(trees_.acquire_for_sandbox(scheduled.tree.edges()));
    }
    auto bound = write_record(pinned_store_, scheduled_record, cgroup.id, {cgroup.path, 0, workload});
    bound = bound ? bindings_.write(cgroup, binding) : bound;
    if (!bound) {
        trees_.release(binding.rules);
        pinned_store_.erase(scheduled_record, cgroup.id);
        if (contains(cgroup.id)) { // restore the old record, which fitted a moment ago
            static_cast<void>(write_record(pinned_store_, scheduled_record, cgroup.id,
                                           {cgroup.path, 0, *registry_.workload(cgroup.id)}));
        }
        return bound;
    }
    registry_.set_workload(cgroup.id, std::move(workload));
    retired_.push_back({steady_clock::now(), 0, own.rules});
    running_[cgroup.id] = {cgroup.path, binding};
    return {};
}

bh_binding ScheduledWorkloads::binding_of(uint64_t cgroup) const {
    return contains(cgroup) ? running_.at(cgroup).binding : bh_binding{};
}

void ScheduledWorkloads::on_tick() {
    std::erase_if(running_, [&](const auto &entry) {
        if (bindings_.contains(entry.first)) {
            return false;
        }
        pinned_store_.erase(scheduled_record, entry.first);
        retired_.push_back({steady_clock::now(), entry.first, entry.second.binding.rules});
        return true;
    });
    for (; !retired_.empty() && retired_.front().since + ended_workload_lifetime < steady_clock::now();
         retired_.pop_front()) {
        trees_.release(retired_.front().rules);
        if (!contains(retired_.front().cgroup)) {
            registry_.forget_workload(retired_.front().cgroup);
        }
    }
}

} // namespace bulkhead::daemon
