// A project's `view`: its directories, shown at other paths.
#pragma once

#include "policy/decision/subject.h"

namespace bulkhead::sandbox {

// The views with their symlinks followed, in the order of mounting: outer targets first. One whose source or target
// is missing is left out, and named in `gaps`.
Result<std::vector<policy::View>> resolve_views(std::vector<policy::View> views, const policy::RuleSet &project_rules,
                                                std::vector<std::string> &gaps);

// Every source is read before any target is covered.
Result<> mount_views(const std::vector<policy::View> &views);

// A project's rules by the paths that its sandboxes see, as Landlock needs them.
policy::RuleSet rules_in_views(const policy::RuleSet &rules, const std::vector<policy::View> &views);

} // namespace bulkhead::sandbox
