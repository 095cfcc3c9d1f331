// The globs of OpenShell's network rules, on hosts, programs, paths and values.
#pragma once

#include <string_view>

namespace bulkhead::policy {

// `**` takes any text. `*`, `?` and `[...]` never take the separator, which may be 0 for none. Two separators with `**`
// between them match one too.
bool matches_wildcards(std::string_view pattern, std::string_view text, char separator);

} // namespace bulkhead::policy
