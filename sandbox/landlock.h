// The landlock layer.
#pragma once

#include "base/fd.h"
#include "policy/decision/rules.h"

namespace bulkhead::sandbox {

// The kernel's ABI version, or why it has none and how to get one.
Result<int> landlock_abi();

// Grants what the rules grant, and the files that the caller passed in as open descriptors.
// Landlock adds rights up along a path, so a rule that narrows another has no effect here.
Result<os::Fd> landlock_ruleset(int abi, const policy::RuleSet &rules);

// Whether rulesets that are made of these would all let the path be read.
bool landlock_shows(const std::vector<policy::RuleSet> &sets, std::string_view path);

// Needs no_new_privs.
Result<> landlock_restrict(const os::Fd &ruleset);

} // namespace bulkhead::sandbox
