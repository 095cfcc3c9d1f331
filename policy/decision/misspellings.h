// Detects syntax from a shell, a .gitignore or a regular expression that would keep a restriction from matching. Each
// error gives the right spelling.
#pragma once

#include "base/result.h"

#include <string>
#include <string_view>

namespace bulkhead::policy {

// Checks the text before its braces are expanded.
Result<> check_foreign_syntax(std::string_view text);
// Checks one expansion of the braces. The pattern's NAME starts at `name`, which is npos in a plain path.
Result<> check_components(std::string_view text, size_t name, std::string_view written);

// The path or the pattern that is nearest to a text with wildcards in the wrong places.
std::string nearest_spelling(std::string_view text);

} // namespace bulkhead::policy
