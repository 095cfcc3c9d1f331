// Shortens a list of paths to grant.
#pragma once

#include "base/path.h"

#include <set>

namespace bulkhead::learn {

// Three paths in one directory become that directory. While there are more than `wanted`, two do, and cousins count as
// siblings. No path of the result lies beneath another.
std::set<std::string> merged(const std::set<std::string> &paths,
                             const std::function<bool(std::string_view directory)> &may_widen_to, size_t wanted);

} // namespace bulkhead::learn
