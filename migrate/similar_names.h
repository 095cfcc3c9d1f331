// Finds names in a map that differ only in letter case or Unicode form, and so are probably one name typed twice.
#pragma once

#include "migrate/plan.h"

namespace bulkhead::migrate {

// Refuses a project that the migration would create beside such a twin. Projects that both exist are meant to differ.
Result<> check_project_names(const Plan &plan, const policy::Config &config);

// One sentence for each row that matches no session, while its twin in the source goes to another project.
std::vector<std::string> misspelled_sessions(const Plan &plan, const SessionMap &map);

} // namespace bulkhead::migrate
