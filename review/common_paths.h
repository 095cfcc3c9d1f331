// The paths through which one project could pass files to another.
#pragma once

#include "site/site.h"

namespace bulkhead::review {

// A line for each path that the rules of two projects let them write, with the remedy.
std::vector<std::string> describe_common_paths(const policy::Config &config, const site::Site &site);

} // namespace bulkhead::review
