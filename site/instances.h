// The children of a template's directory, each of which is a project.
#pragma once

#include "policy/format/config.h"
#include "site/resolve.h"

namespace bulkhead::site {

// A directory that exists and cannot be listed keeps the instances that it has in `earlier`.
Instances list_instances(const std::string &directory, const Discovered &earlier);
Instances find_instances(const std::string &directory, const std::vector<std::string> &names); // lists no directory

} // namespace bulkhead::site
