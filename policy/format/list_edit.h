// Edits the top-level keys of YAML text in place. Anchors and multi-line scalars defeat it, so the
// caller parses the result and compares.
#pragma once

#include "base/result.h"

namespace bulkhead::policy {

Result<std::string> with_item(std::string text, std::string_view key, std::string_view item);
Result<std::string> without_item(std::string text, std::string_view key, size_t index);

// Replaces a key and its scalar value.
Result<std::string> with_pair(std::string text, std::string_view old_key, std::string_view key, std::string_view value);

} // namespace bulkhead::policy
