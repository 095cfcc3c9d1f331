// The shell's braces and backslash escapes, in the text of a rule.
#pragma once

#include "base/result.h"

#include <string>
#include <string_view>
#include <vector>

namespace bulkhead::policy {

inline constexpr size_t max_alternatives = 128; // of one text

// An escape is a backslash before punctuation or a space. `\.` is none, since it suggests a regular expression.
bool starts_with_escape(std::string_view text);

// The text with each byte of an escape or of a ${VARIABLE} replaced by `_`, so that what is left is syntax.
std::string masked(std::string_view text);
std::string unescaped(std::string_view text);
// With a backslash before each byte that could be syntax, outside variables.
std::string escaped(std::string_view text);

// Expands the {a,b} groups, in order and without duplicates. Escapes and variables stay as they are.
Result<std::vector<std::string>> expand_braces(std::string_view text);

} // namespace bulkhead::policy
