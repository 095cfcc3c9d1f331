// The `environment` section of a sandbox policy.
#pragma once

#include "policy/decision/environment.h"
#include "policy/format/field.h"

namespace bulkhead::policy {

Result<Environment> parse_environment(const Field &section);

// A variable's name. With `takes_wildcards` it may have `*`.
Result<std::string> parse_variable_name(const Field &field, bool takes_wildcards = false);
bool is_variable_name(std::string_view text, bool takes_wildcards = false);

} // namespace bulkhead::policy
