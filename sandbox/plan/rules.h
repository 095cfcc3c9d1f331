// A sandbox's rules and its project's, in the forms that the layers and the decision take.
#pragma once

#include "api/protocol.h"
#include "sandbox/plan/mount_plan.h"

namespace bulkhead::sandbox {

struct SandboxRules {
    const api::ProjectInfo &project;
    bool has_project_rules = false; // false where an outer launcher or the scheduler has applied them
    std::vector<policy::View> views;
    std::optional<policy::Entries> own; // none where the project's rules stand alone
    PathMap<bh_right> to_mask;          // as in MountInputs

    // The subject before its private directories are mounted.
    [[nodiscard]] policy::Subject subject(const policy::Mounts &node) const;
    [[nodiscard]] std::vector<policy::RuleSet> landlock_sets(const policy::Confinement &confinement) const;
    [[nodiscard]] policy::RuleSet private_directories() const;

    // `node` is null where the mounts hide nothing, and only give views and private directories.
    [[nodiscard]] MountPlan plan_mounts(const policy::Node *node, const Enforcers &enforcers,
                                        const TypeOf &type_of) const;
    // The confinement once `mounts` is applied. `mounts` is empty where there is no mounts layer.
    [[nodiscard]] policy::Confinement confinement(const MountPlan &mounts) const;
    [[nodiscard]] policy::Subject subject_within(policy::Confinement confinement, const policy::Mounts &node) const;
};

// A project's rules by the paths that its sandboxes see, as Landlock needs them.
policy::RuleSet rules_in_views(const policy::RuleSet &rules, const std::vector<policy::View> &views);

// A node with no roots, no mounts and no files of the agent.
const policy::Node &empty_node();

} // namespace bulkhead::sandbox
