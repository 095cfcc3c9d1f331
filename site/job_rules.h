// The rules that one job has beside its project's.
#pragma once

#include "site/site.h"

namespace bulkhead::site {

// From the project's `job_entries`, and from `own`, the scheduler's files for the step. A symlink that
// is not root's is not followed: a user could have planted it under the name of a coming job.
Result<RuleSet> job_rules(const Site &site, const Project &project, const Variables &variables, Entries own);

} // namespace bulkhead::site
