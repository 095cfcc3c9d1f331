// All that holds for one workload, by the paths that it sees.
#pragma once

#include "policy/decision/owners.h"
#include "policy/decision/rules.h"

namespace bulkhead::sandbox {

enum class Zone { own, foreign, partition };

struct Territory {
    std::vector<policy::RuleSet> sets;
    policy::PathMap<Zone> zones; // empty beside the agent, which keeps rule 1 itself
};

// `target` shows the same files as `source`.
struct Alias {
    std::string source, target;
};

policy::PathMap<Zone> zones_of(const policy::Owners &owners, std::string_view project);

// What lay beneath the targets is hidden, and what holds at each source now holds at its target.
void apply_views(Territory &territory, const std::vector<Alias> &views);

// Carries zones and narrow rules over to every other place where a bind mount shows their files.
Result<> follow_bind_mounts(Territory &territory);

} // namespace bulkhead::sandbox
