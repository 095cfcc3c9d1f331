// The files of policy/profiles. They are built in, so that a copy of `bulkhead` alone has them.
#pragma once

#include <map>
#include <string_view>

namespace bulkhead::policy {

// Each text, by its name.
const std::map<std::string_view, std::string_view, std::less<>> &shipped_profiles();

} // namespace bulkhead::policy
