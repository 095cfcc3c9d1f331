// Finds names in a map that differ only in letter case or Unicode form, and so are probably one name typed twice.
#pragma once

#include "migrate/plan.h"

namespace bulkhead::migrate {

// Refuses a new project whose name differs from another's only in letter case or Unicode form: probably a typo.
Result<> check_project_names(const Plan &plan, const policy::Config &config);

// One sentence for each row that differs only in that way from a session, while the session goes to another project.
std::vector<std::string> misspelled_sessions(const Plan &plan, const SessionMap &map);

} // namespace bulkhead::migrate
