// The landlock layer.
#pragma once

#include "base/fd.h"
#include "sandbox/plan/plan.h"

namespace bulkhead::sandbox {

// The kernel's ABI version, or why it has none and how to get one.
Result<int> landlock_abi();

// Whether Landlock can scope signals and abstract sockets. Some kernels report that ABI, and then refuse.
bool landlock_has_scopes(int abi);

// Grants what the rules grant, and the files that the caller passed in as open descriptors.
// Landlock adds rights up along a path, so a rule that narrows another has no effect here.
Result<os::Fd> landlock_ruleset(int abi, const policy::RuleSet &rules, LandlockScopes scopes);

// Needs no_new_privs.
Result<> landlock_restrict(const std::vector<os::Fd> &rulesets);

} // namespace bulkhead::sandbox
