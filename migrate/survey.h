// Finds on disk what lies beyond rule 1.
#pragma once

#include "site/site.h"

namespace bulkhead::migrate {

// One sentence for each hard link between projects, each session that no project owns, each part of a
// root that is also mounted as an export of its own, and each place that could not be searched.
std::vector<std::string> survey_site(const site::Site &site);

} // namespace bulkhead::migrate
