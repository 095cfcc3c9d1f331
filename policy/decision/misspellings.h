// What people bring from a shell, a .gitignore or a regular expression, and would keep a restriction from matching.
// Each error gives the right spelling.
#pragma once

#include "base/result.h"

#include <string>
#include <string_view>

namespace bulkhead::policy {

// For the text as it is written.
Result<> check_foreign_syntax(std::string_view text);
// For each text that its braces give. The pattern's NAME starts at `name`, which is npos in a plain path.
Result<> check_components(std::string_view text, size_t name, std::string_view written);

// The path or the pattern that is nearest to a text with wildcards in the wrong places.
std::string nearest_spelling(std::string_view text);

} // namespace bulkhead::policy
