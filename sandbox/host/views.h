// A project's `view`: its directories, shown at other paths.
#pragma once

#include "policy/decision/subject.h"
#include "sandbox/plan/gaps.h"

namespace bulkhead::sandbox {

// The views with their symlinks followed, in the order of mounting: outer targets first. One whose source or target
// is missing is left out, and named in `gaps`.
Result<std::vector<policy::View>> resolve_views(std::vector<policy::View> views, const policy::RuleSet &project_rules,
                                                Gaps &gaps);

} // namespace bulkhead::sandbox
