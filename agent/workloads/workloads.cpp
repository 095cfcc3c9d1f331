#include "agent/workloads/workloads.h"

#include "agent/kernel/bindings.h"
#include "agent/projects/generation.h"
#include "agent/workloads/record.h"
#include "base/text.h"

namespace bulkhead::daemon {

using std::chrono::steady_clock;

constexpr uint32_t agents_flags = BH_OWNERSHIP | BH_RELEASED | BH_GRANTS; // a workload has at least one

void NewWorkload::grant(const kernel::Location &location, const std::string &path, const policy::Rule &rule) {
    labels.sets.resize(1);
    grants.add(location, mark_of(rule.rights, rule.pinned, labels.sets[0].size()));
    labels.sets[0].emplace_back(rule.origin, path, rule.rights & BH_RIGHTS);
}

Workloads::Workloads(const kernel::Programs &programs, kernel::TreeStore &trees, audit::Labels &labels)
    : programs_(&programs), trees_(&trees), labels_(&labels) {
    const auto bindings = kernel::all_bindings(programs);
    for (auto &[cgroup, note] : read_label_notes(programs, kernel::Note::workload)) {
        labels.set_sandbox(cgroup, std::move(note.labels));
        // Without these flags the cgroup has ended, or the last agent died before it bound it.
        if (const auto found = bindings.find(cgroup);
            found != bindings.end() && (found->second.flags & agents_flags) != 0) {
            running_[cgroup] = {note.path, found->second};
        } else {
            kernel::erase_note(programs, kernel::Note::workload, cgroup);
            retired_.push_back({steady_clock::now(), cgroup, 0});
        }
    }
}

Result<> Workloads::bind(const os::Cgroup &cgroup, const NewWorkload &workload) {
    const auto [own, effective] = TRY(kernel::read_binding(*programs_, cgroup));
    if (workload.project != 0 && effective.project != 0 && effective.project != workload.project) {
        return fail("{} already belongs to project {}", inert(cgroup.path), inert(labels_->project(effective.project)));
    }
    if ((own.project != 0 || own.rules != 0) && (own.flags & agents_flags) == 0) {
        return fail("{} is bound by `bind` or `run`, and would lose those rules", inert(cgroup.path));
    }
    audit::SandboxLabels labels = workload.labels;
    bh_binding binding{workload.project, own.matched, 0, (own.flags & (BH_GUARD | BH_EXEMPT)) | workload.flags};
    if ((workload.flags & BH_GRANTS) != 0) {
        labels.sets.resize(1);
        binding.rules = TRY(trees_->acquire_for_sandbox(workload.grants.edges()));
    }
    auto bound = write_label_note(*programs_, kernel::Note::workload, cgroup.id, {cgroup.path, 0, labels});
    bound = bound ? kernel::write_binding(*programs_, cgroup, binding) : bound;
    if (!bound) {
        trees_->release(binding.rules);
        if (!contains(cgroup.id)) {
            kernel::erase_note(*programs_, kernel::Note::workload, cgroup.id);
        }
        return bound;
    }
    labels_->set_sandbox(cgroup.id, std::move(labels));
    retired_.push_back({steady_clock::now(), 0, own.rules});
    running_[cgroup.id] = {cgroup.path, binding};
    return {};
}

void Workloads::on_tick() {
    std::erase_if(running_, [&](const auto &entry) {
        if (kernel::has_binding(*programs_, entry.first)) {
            return false;
        }
        kernel::erase_note(*programs_, kernel::Note::workload, entry.first);
        retired_.push_back({steady_clock::now(), entry.first, entry.second.binding.rules});
        return true;
    });
    for (; !retired_.empty() && retired_.front().since + label_lifetime < steady_clock::now(); retired_.pop_front()) {
        trees_->release(retired_.front().rules);
        if (!contains(retired_.front().cgroup)) {
            labels_->forget_sandbox(retired_.front().cgroup);
        }
    }
}

} // namespace bulkhead::daemon
