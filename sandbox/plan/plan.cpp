#include "sandbox/plan/plan.h"

#include "base/text.h"
#include "policy/decision/decide.h"
#include "policy/decision/owners.h"
#include "policy/decision/patterns.h"
#include "sandbox/host/snapshots.h"
#include "sandbox/plan/rules.h"
#include "sandbox/plan/supervision.h"

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

using policy::RuleSet;

void add_new(auto &list, const auto &more) {
    std::ranges::copy_if(more, std::back_inserter(list),
                         [&](const auto &item) { return std::ranges::count(list, item) == 0; });
}

policy::Node node_without_roots(const Host &host) {
    return {empty_node().owners, host.mounts, empty_node().agent_files};
}

SandboxRules rules_of(const Plan &plan, const api::ProjectInfo &project, const std::optional<Entries> &own) {
    return {project, !plan.spec.options.project.empty() && !project.caller_is_nested, plan.host.views, own,
            plan.host.to_mask};
}

MountPlan mounts_for(const Plan &plan, const SandboxRules &sandbox_rules) {
    const Host &host = plan.host;
    const policy::Node node = plan.node();
    const policy::Node unowned = node_without_roots(host);
    const bool enforces = !host.layers.bpf && plan.enforces;
    if (!host.layers.mounts && !enforces) {
        return {};
    }
    const policy::Node *without_roots = enforces ? &unowned : nullptr;
    return sandbox_rules.plan_mounts(host.hides_roots() ? &node : without_roots,
                                     {host.layers.mounts, host.layers.supervisor}, host.type_of);
}

// A ruleset that refuses no file. Landlock then still keeps the workload from changing its mounts, and from reaching
// files through another process.
RuleSet everything() {
    return {{"/", {policy::read_write_rights, "mode: ownership"}}};
}

std::vector<RuleSet> landlock_for(const Plan &plan, const SandboxRules &sandbox_rules,
                                  const PathMap<unsigned> &rights) {
    const Host &host = plan.host;
    if (host.layers.landlock_abi == 0 || (!plan.enforces && !host.hides_roots())) {
        return {};
    }
    std::vector<RuleSet> sets =
        plan.enforces ? sandbox_rules.landlock_sets(plan.confinement) : std::vector{everything()};
    for (RuleSet &rules : sets) {
        // A rule holds for its files by any path, and Landlock goes only by the directories that a path passes.
        for (const std::string &point : host.layers.bpf ? std::vector<std::string>() : host.mounts.points()) {
            if (const auto found = rights.find(point);
                found != rights.end() &&
                (found->second & ~(rights_above(rules, point) | policy::rights_at(rules, point)) &
                 policy::read_write_rights) != 0) {
                rules[point] = {found->second, "a second mount", false, true};
            }
        }
        // So that a file can be restored from a snapshot above its tree, where the agent allows that.
        std::vector<std::string> writable;
        for (const auto &[path, rule] : rules) {
            if (host.layers.bpf && !rule.from_preset && (rule.rights & BH_WRITE) != 0) {
                writable.push_back(path);
            }
        }
        for (const std::string &directory :
             snapshot_directories_above(writable, host.project.snapshots, host.type_of)) {
            rules.emplace(directory, policy::Rule{BH_READ, "snapshots"});
        }
    }
    return sets;
}

// With the agent, the BPF programs check sockets. Landlock also stops the signals that fcntl(2) asks for.
LandlockScopes scopes_for(const Plan &plan) {
    const Layers &layers = plan.host.layers;
    return {.signals = plan.enforces && layers.has_scopes && (!layers.bpf || plan.spec.has_rules),
            .abstract_sockets = plan.enforces && layers.has_scopes && !layers.bpf,
            .sockets = plan.enforces && layers.landlock_abi >= abi_with_sockets && !layers.bpf};
}

bool has_foreign_roots(const Host &host) {
    return !host.owners.partitions().empty() || std::ranges::any_of(host.owners.roots(), [&](const auto &root) {
        return root.second.project().empty() || root.second.project() != host.project.name;
    });
}

Gaps gaps_of(const Plan &plan, const Supervision &wanted) {
    const Host &host = plan.host;
    const Layers &layers = host.layers;
    Gaps gaps = plan.enforces ? gaps_of_layers(layers) : Gaps();
    if (host.hides_roots() && !layers.mounts && has_foreign_roots(host)) {
        gaps.push_back({GapKind::mounts, "other projects' roots show, and may be open where they lie in a granted tree",
                        plan.enforces ? "" : layers.no_mounts});
    }
    if (!layers.bpf && !layers.supervisor && wanted.is_needed()) {
        gaps.push_back(gap_without_supervisor(wanted, layers));
    }
    if (!layers.bpf && layers.mounts && plan.enforces && host.inherits_directory) {
        gaps.push_back({GapKind::descriptor, "an inherited descriptor of a directory leads around the mounts",
                        "close it before the start"});
    }
    if (plan.spec.policy.network.is_restricted && !layers.network) {
        gaps.push_back({GapKind::network, "every host can be reached", layers.no_network});
    }
    if (const api::ProjectInfo &project = plan.host.project;
        project.limits_addresses && project.is_enforced() && !layers.bpf) {
        gaps.push_back({GapKind::network, fmt::format("the network.allow of project {} does not hold", project.name),
                        "it needs bulkhead's agent"});
    }
    if (plan.spec.policy.has_pid_namespace && !layers.pids) {
        gaps.push_back({GapKind::processes,
                        "other processes' command lines can be read, and what the command leaves running goes on",
                        layers.no_pids});
    }
    if (host.inherits_network_socket) {
        gaps.push_back(
            {GapKind::descriptor, "an inherited socket leads around the relay", "close it before the start"});
    }
    add_new(gaps, host.gaps);
    add_new(gaps, gaps_without_mounts(layers, host.project.entries, host.project.views));
    add_new(gaps, gaps_without_mounts(layers, host.own.value_or(Entries()), {}));
    for (const std::string &path : plan.mounts.missing) {
        gaps.push_back({GapKind::unavailable, fmt::format("{} does not exist, so it cannot be private", quote(path))});
    }
    if (!layers.no_containers.empty()) {
        gaps.push_back(
            {GapKind::unavailable, "preset containers: no container can start, since " + layers.no_containers});
    }
    if (const api::ProjectInfo &project = host.project; !project.is_enforced()) {
        gaps.push_back({GapKind::mode,
                        fmt::format("project {} is in {} mode: {}{}", project.name, mode_name(project.mode),
                                    project.mode == policy::Mode::ownership ? "only other projects' files are refused"
                                                                            : "nothing is refused",
                                    plan.spec.has_rules ? ", but for what the sandbox's own rules refuse" : "")});
    }
    return gaps;
}

std::vector<std::string> notes_of(const Plan &plan) {
    const Host &host = plan.host;
    std::vector<std::string> notes = host.notes;
    add_new(notes, plan.spec.notes);
    add_new(notes, plan.spec.policy.warnings);
    for (const Entries *entries : {&host.project.entries, &plan.spec.policy.filesystem.entries}) {
        Entries declared = *entries;
        std::erase_if(declared, [&](const policy::Entry &entry) {
            return entry.path == "/" && entry.kind == policy::Kind::read_write;
        });
        add_new(notes, find_spanning_rules(host.owners, host.project.name, declared));
    }
    return notes;
}

// Refuses a rule that points into another project's root, as the agent would.
Result<> refuse_foreign_rules(const Plan &plan) {
    const Host &host = plan.host;
    if (!host.hides_roots() || !host.own || !host.owners.is_protected("/")) { // the last: there is no root at all
        return {};
    }
    const policy::Subject subject = rules_of(plan, host.project, std::nullopt).subject(host.mounts);
    for (const policy::Entry &entry : *host.own) {
        if (entry.from_preset || entry.kind == policy::Kind::deny || policy::is_pattern(entry.path)) {
            continue;
        }
        if (const auto verdict = decide(plan.node(), subject, {policy::Action::inspect, entry.path});
            verdict.refuses() && verdict.standing.owner) {
            return points_into(entry, *verdict.standing.owner);
        }
    }
    return {};
}

// Refuses a working directory that is denied, or that a private one hides. Slurm chooses a step's, and handles those.
Result<> refuse_directory(const Plan &plan) {
    const std::string &directory = plan.spec.directory;
    if (directory.empty() || plan.spec.options.is_job_step || plan.starts_in_view()) {
        return {};
    }
    if (const auto *hiding = plan.subject.mounts.private_at(directory);
        hiding != nullptr && hiding->first != directory) {
        return fail("{0}: the working directory {1} lies in the private {2}; start in another, or add --rw {1}",
                    hiding->second.origin, quote(directory), quote(hiding->first));
    }
    const policy::Verdict verdict =
        decide(node_without_roots(plan.host), plan.subject, {policy::Action::read, directory});
    if (verdict.reason == BH_DENIED && verdict.is_enforced) {
        return fail("the working directory {} is denied ({}); start in another, or {}", quote(directory),
                    verdict.rules.front(), verdict.remedy);
    }
    return {};
}

} // namespace

policy::Node Plan::node() const {
    return {host.owners, host.mounts, empty_node().agent_files};
}

unsigned Plan::rights_at(const std::string &path) const {
    return decide(node_without_roots(host), subject, {policy::Action::inspect, path}).standing.rights;
}

bool Plan::starts_in_view() const {
    return std::ranges::any_of(host.views, [&](const auto &view) { return is_within(spec.directory, view.target); });
}

bool Plan::guards_git_at(const std::string &path) const {
    return spec.git && supervision.serves(path) && subject.mounts.private_at(path) == nullptr;
}

std::vector<std::string> Plan::layer_names() const {
    std::vector<std::string> names;
    for (const auto &[name, is_used] : {std::pair{"bpf", host.layers.bpf},
                                        {"landlock", !landlock.empty()},
                                        {"mounts", host.layers.mounts},
                                        {"supervisor", supervision.is_needed()},
                                        {"relay", host.layers.network},
                                        {"pid_namespace", host.layers.pids}}) {
        if (is_used) {
            names.emplace_back(name);
        }
    }
    return names;
}

Plan make_plan(Spec spec, Host host) {
    Plan plan{std::move(spec), std::move(host)};
    const Layers &layers = plan.host.layers;
    plan.enforces = plan.spec.has_rules || plan.host.project.is_enforced();

    const SandboxRules exact = rules_of(plan, plan.host.project, plan.host.own);
    MountPlan mounts = mounts_for(plan, exact);
    const Supervision wanted = supervision_wanted(plan, mounts.narrowed);

    // Without the supervisor, the matches that exist stand for the patterns.
    api::ProjectInfo matched = plan.host.project;
    matched.entries = plan.host.project_matches.value_or(matched.entries);
    const bool uses_matches = plan.host.project_matches && wanted.has_files();
    const SandboxRules sandbox_rules = uses_matches ? rules_of(plan, matched, plan.host.own_matches) : exact;
    if (uses_matches) {
        mounts = mounts_for(plan, sandbox_rules);
    }

    plan.mounts = layers.mounts ? mounts : MountPlan();
    plan.confinement = sandbox_rules.confinement(plan.mounts);
    plan.subject = sandbox_rules.subject_within(plan.confinement, plan.host.mounts);
    plan.landlock = landlock_for(plan, sandbox_rules, mounts.rights);
    plan.scopes = scopes_for(plan);
    if (layers.supervisor && wanted.is_needed()) {
        plan.supervision = wanted;
        split_landlock_layers(mounts.narrowed, plan);
    }
    plan.gaps = gaps_of(plan, wanted);
    plan.notes = notes_of(plan);
    return plan;
}

Result<> check_start(const Plan &plan) {
    TRY(refuse_foreign_rules(plan));
    TRY(refuse_gaps(plan.gaps, plan.spec.policy));
    // A token from the user's settings is not in the sandbox either way.
    const auto &credentials = plan.spec.policy.network.credentials;
    if (const auto found = std::ranges::find(credentials, "", &policy::Credential::value);
        found != credentials.end() && !plan.host.layers.network) {
        return fail("{}: a credential needs the relay, and {}", found->origin, plan.host.layers.no_network);
    }
    return refuse_directory(plan);
}

} // namespace bulkhead::sandbox
