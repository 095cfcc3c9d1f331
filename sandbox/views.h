// A project's `view`: its directories, shown at other paths.
#pragma once

#include "policy/format/project.h"
#include "sandbox/territory.h"

namespace bulkhead::sandbox {

// Every source is read before any target is covered, and outer targets are mounted first.
// A view whose source or target is missing is left out, and named in `gaps`.
Result<std::vector<Alias>> mount_views(std::vector<policy::View> views, const policy::RuleSet &project_rules,
                                       std::vector<std::string> &gaps);

} // namespace bulkhead::sandbox
