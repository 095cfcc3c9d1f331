// The paths that `include` names.
#pragma once

#include "policy/decision/entry.h"

namespace bulkhead::policy {

std::vector<std::string> preset_names();
Entries preset_entries(std::string_view name);

} // namespace bulkhead::policy
