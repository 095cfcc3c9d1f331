#include "sandbox/plan/rules.h"

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

policy::RuleSet with_private(const policy::Entries &entries) {
    return policy::compile_rules(policy::with_private_mounted(entries));
}

// A Landlock ruleset cannot grow. With the agent it grants each partitioned directory whole, so that a root made later
// is reachable, and the BPF programs keep the projects in it apart.
void add_partitions(const api::ProjectInfo &project, policy::RuleSet &rules) {
    for (const std::string &directory : project.partitions) {
        rules[directory] = {policy::read_write_rights, "partitioned"};
    }
}

std::vector<policy::RuleSet> sets_of(const policy::Subject &subject) {
    std::vector<policy::RuleSet> sets = subject.sandboxes;
    if (subject.project_rules) {
        sets.insert(sets.begin(), rules_in_views(*subject.project_rules, subject.mounts.views));
    }
    return sets;
}

} // namespace

policy::RuleSet rules_in_views(const policy::RuleSet &rules, const std::vector<policy::View> &views) {
    policy::RuleSet seen = rules;
    for (const policy::View &view : views) {
        std::erase_if(seen, [&](const auto &rule) { return is_within(rule.first, view.target); });
        if (const auto *above = nearest(rules, view.source)) {
            seen[view.target] = above->second;
        }
        for (const auto &[path, rule] : rules) {
            if (is_within(path, view.source)) {
                seen[rebased(path, view.source, view.target)] = rule;
            }
        }
    }
    return seen;
}

const policy::Node &empty_node() {
    static const policy::Owners owners;
    static const policy::Mounts mounts;
    static const PathMap<policy::AgentFile> agent_files;
    static const policy::Node node{owners, mounts, agent_files};
    return node;
}

policy::Subject SandboxRules::subject(const policy::Mounts &node) const {
    policy::Confinement confinement{.mounts = {views}};
    if (own) {
        confinement.sandboxes.push_back(policy::compile_rules(*own));
    }
    return subject_within(std::move(confinement), node);
}

policy::Subject SandboxRules::subject_within(policy::Confinement confinement, const policy::Mounts &node) const {
    policy::ProjectTerms terms{project.name, project.mode};
    if (has_project_rules) {
        terms.entries = project.entries;
        add_partitions(project, confinement.grants);
    }
    return make_subject(terms, std::move(confinement), node);
}

std::vector<policy::RuleSet> SandboxRules::landlock_sets(const policy::Confinement &confinement) const {
    std::vector<policy::RuleSet> sets =
        sets_of(subject_within({{}, {views}, confinement.sandboxes}, empty_node().mounts));
    for (const auto &[path, rule] : has_project_rules ? confinement.mounts.private_directories : policy::RuleSet()) {
        sets.front()[path] = {policy::read_write_rights, rule.origin};
    }
    return sets;
}

// A project grants its sandboxes any private tmpfs. A sandbox must list the project's.
policy::RuleSet SandboxRules::private_directories() const {
    policy::RuleSet directories;
    for (const policy::Entries &entries : {project.entries, own.value_or(policy::Entries())}) {
        const bool has_any = std::ranges::count(entries, policy::Kind::private_tmp, &policy::Entry::kind) != 0;
        const policy::RuleSet rules = has_any ? with_private(entries) : policy::RuleSet();
        for (const policy::Entry &entry : entries) {
            if (entry.kind == policy::Kind::private_tmp) {
                directories.emplace(entry.path, policy::Rule{policy::read_write_rights, entry.origin.text()})
                    .first->second.rights &= policy::rights_at(rules, entry.path);
            }
        }
    }
    return directories;
}

MountPlan SandboxRules::plan_mounts(const policy::Node *node, const Enforcers &enforcers, const TypeOf &type_of) const {
    const policy::Node &known = node != nullptr ? *node : empty_node();
    MountInputs inputs{known,
                       subject(known.mounts),
                       {},
                       private_directories(),
                       node != nullptr && (own || project.is_enforced()),
                       to_mask,
                       enforcers};
    inputs.landlock = sets_of(inputs.subject);
    if (own && inputs.enforces &&
        std::ranges::count(project.entries, policy::Kind::private_tmp, &policy::Entry::kind) != 0) {
        const policy::RuleSet rules = with_private(*own);
        for (auto &[path, rule] : inputs.private_directories) {
            rule.rights &= policy::rights_at(rules, path);
        }
    }
    return sandbox::plan_mounts(inputs, type_of);
}

policy::Confinement SandboxRules::confinement(const MountPlan &mounts) const {
    policy::Confinement confinement{.mounts = {views}};
    const policy::RuleSet declared = mounts.mounts.empty() ? policy::RuleSet() : private_directories();
    for (const auto &[path, mount] : mounts.mounts) {
        const auto *above = nearest(mounts.mounts, parent_of(path));
        if (mount.kind == MountKind::tmpfs) {
            confinement.mounts.private_directories.insert(*declared.find(path));
        } else if (above != nullptr && above->second.kind == MountKind::tmpfs) {
            confinement.mounts.kept.insert(path);
        }
    }
    if (own) {
        policy::RuleSet &rules = confinement.sandboxes.emplace_back(mounts.mounts.empty() ? policy::compile_rules(*own)
                                                                                          : with_private(*own));
        for (const auto &[path, unused] : confinement.mounts.private_directories) {
            rules.emplace(path, policy::Rule{policy::rights_at(rules, path), "private"});
        }
    }
    return confinement;
}

} // namespace bulkhead::sandbox
