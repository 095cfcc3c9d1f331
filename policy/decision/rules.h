// A rule set: the rights of each declared path, once presets and modifiers such as no_execute are merged in.
#pragma once

#include "base/path.h"
#include "bpf/shared.h"
#include "policy/decision/entry.h"

namespace bulkhead::policy {

static_assert(max_path_depth == BH_MAX_DECLARED_DEPTH);

inline constexpr unsigned read_only_rights = BH_READ | BH_EXECUTE;
inline constexpr unsigned read_write_rights = BH_READ | BH_WRITE | BH_EXECUTE;

struct Rule {
    unsigned rights = 0; // bh_right. For a pattern, those that it leaves
    std::string origin;
    bool is_protected = false; // its rights differ from the inherited ones, so its name must stay (rule 5)
    bool from_preset = false;

    bool operator==(const Rule &) const = default;
};

using RuleSet = PathMap<Rule>;

RuleSet compile_rules(const Entries &entries);

// Each private path becomes read_write, which it is once its tmpfs is there.
Entries with_private_mounted(Entries entries);

// The rights of the nearest rule, or 0. It ignores patterns.
unsigned rights_at(const RuleSet &rules, std::string_view path);

// The union of the rights of the path's ancestors, which is what Landlock gives the path.
unsigned rights_above(const RuleSet &rules, std::string_view path);

// As `check` prints them: "read_only", "read_write, no_execute" and so on.
std::string describe_rights(unsigned rights);
std::string describe_rule(std::string_view path, const Rule &rule); // which may be a pattern

} // namespace bulkhead::policy
