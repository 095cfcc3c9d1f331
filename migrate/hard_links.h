// Finds the files of a plan's sessions that have a name in another project too.
#pragma once

#include "migrate/migrate.h"

namespace bulkhead::migrate {

// One sentence for each session and other owner that have files in common, and for each place that could not be
// searched. It lists every session. It lists the site's roots only while some file has a name that is still not found.
std::vector<std::string> find_foreign_links(const Work &work, const site::Site &site);

} // namespace bulkhead::migrate
