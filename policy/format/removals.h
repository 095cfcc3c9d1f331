// Finds what a new configuration removes from the old one. A half-written file can be valid, and shows only by that.
#pragma once

#include "policy/format/config.h"

namespace bulkhead::policy {

using Terms = std::set<std::pair<std::string_view, std::string>>; // what it is, and its value

// All that a project's file says, however it is written.
Terms terms_of(const Project &project);

// Each is a phrase, like "the root /data/q of project q". Roots come first.
std::vector<std::string> find_removals(const Config &before, const Config &after);

} // namespace bulkhead::policy
