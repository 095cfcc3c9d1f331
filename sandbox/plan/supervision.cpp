#include "sandbox/plan/supervision.h"

#include "base/text.h"
#include "policy/decision/patterns.h"

#include <sys/stat.h>

#include <algorithm>

namespace bulkhead::sandbox {

Supervision supervision_wanted(const Plan &plan, const PathMap<unsigned> &narrowed) {
    const Layers &layers = plan.host.layers;
    if (layers.bpf) {
        return {};
    }
    Supervision wanted{.reads = plan.spec.git && !plan.spec.git->censored.empty(),
                       .writes = plan.spec.git.has_value(),
                       .connections =
                           plan.enforces && layers.landlock_abi != 0 && layers.landlock_abi < abi_with_sockets};
    for (const auto &[directory, lost] : narrowed) {
        wanted.reads |= (lost & BH_READ) != 0;
        wanted.writes |= (lost & BH_WRITE) != 0;
        wanted.connections |= (lost & BH_CONNECT) != 0 && plan.enforces;
    }
    // A denied file cannot be opened, and so not mapped.
    const auto keeps_from_executing = [](const policy::Entry &entry) { return entry.kind == policy::Kind::no_execute; };
    wanted.mappings = !narrowed.empty() && plan.enforces &&
                      (std::ranges::any_of(plan.host.project.entries, keeps_from_executing) ||
                       std::ranges::any_of(plan.host.own.value_or(policy::Entries()), keeps_from_executing));
    return wanted;
}

Gap gap_without_supervisor(const Supervision &wanted, const Layers &layers) {
    std::vector<std::string> effects;
    if (wanted.has_files()) {
        effects.emplace_back(layers.mounts ? "narrower rules and patterns hold only for the files that exist at the "
                                             "start, until someone outside replaces them"
                                           : "narrower rules and patterns do not hold");
    }
    if (wanted.connections) {
        effects.push_back(fmt::format("a workload can connect to {}", layers.mounts
                                                                          ? "Unix sockets that others make or rename"
                                                                          : "others' Unix sockets"));
    }
    return {GapKind::supervisor, joined(effects, ", and "), "the supervisor cannot run, since " + layers.no_supervisor};
}

// Every layer must grant a call, so it is enough that the last one loses the right.
void split_landlock_layers(const PathMap<unsigned> &narrowed, Plan &plan) {
    policy::RuleSet rules = plan.landlock.back();
    Supervision &supervision = plan.supervision;
    for (const auto &[path, rule] : rules) {
        if (policy::is_pattern(path) || (rule.rights & BH_WRITE) == 0 || is_kernel_filesystem(path)) {
            continue;
        }
        const bool may_hold_repository =
            plan.spec.git && plan.confinement.mounts.private_at(path) == nullptr && plan.host.type_of(path) == S_IFDIR;
        if (may_hold_repository || any_within(narrowed, path, [](unsigned lost) { return (lost & BH_WRITE) != 0; })) {
            supervision.trees[path] = true;
        }
    }
    for (auto &[path, rule] : rules) {
        rule.rights &= supervision.serves(path) ? ~unsigned{BH_WRITE} : ~0U;
    }
    for (const char *path : {"/dev", "/proc", "/sys"}) { // the supervisor leaves these to the workload
        if (supervision.trees.contains("/")) {
            rules.emplace(path, plan.landlock.back().at("/"));
        }
    }
    // The supervisor reads the workload's entries in /proc, whatever the workload may read.
    const bool lacks_proc = !landlock_shows(plan.landlock, "/proc");
    plan.workload_landlock = lacks_proc ? plan.landlock : std::vector<policy::RuleSet>(1);
    plan.workload_landlock.back() = std::move(rules);
    for (policy::RuleSet &layer : plan.landlock) {
        layer["/proc"].rights |= BH_READ;
    }
}

} // namespace bulkhead::sandbox
