// What one configuration lacks of another. Half of a file can be valid, and that is how it differs from the whole.
#pragma once

#include "policy/format/config.h"

namespace bulkhead::policy {

using Terms = std::set<std::pair<std::string_view, std::string>>; // what it is, and its value

// All that a project's file says, however it is written.
Terms terms_of(const Project &project);

// Each is a phrase, like "the root /data/q of project q". Roots come first.
std::vector<std::string> find_removals(const Config &before, const Config &after);

} // namespace bulkhead::policy
