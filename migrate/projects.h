// What a migration changes in the projects' files, so that paths and rules keep their meaning.
#pragma once

#include "migrate/plan.h"

namespace bulkhead::migrate {

// The edit before the copy. Gives each project its root, and repeats its rules in the old sessions for the new ones, so
// that no copy is ever without them. Unfinished copies have other paths, so a project with such rules is denied those.
Result<> claim_roots(const Plan &plan, policy::ConfigFiles &files);

// Gives each project its root, its rules, its view and its shares. The last two show whatever has been copied.
Result<> add_projects(const Plan &plan, policy::ConfigFiles &files);

// The edit after the copy: add_projects(), and the removal of the rule that denies unfinished copies.
Result<> finish_projects(const Plan &plan, policy::ConfigFiles &files);

// One sentence for each project that lacks any of that, and for each path whose rights differ from those it had.
Result<std::vector<std::string>> compare_projects(const Plan &plan, const policy::ConfigFiles &files);

// One sentence for each rule on a session that goes to another project, where no rule can follow it.
Result<std::vector<std::string>> stranded_rules(const Plan &plan, const policy::ConfigFiles &files);

} // namespace bulkhead::migrate
