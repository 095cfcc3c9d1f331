// Globs, in the form that the kernel matches: `*`, `?` and `[...]`, none of which takes a `/`.
#pragma once

#include "base/result.h"
#include "bpf/shared.h"

#include <string_view>

namespace bulkhead::policy {

Result<bh_glob> compile_glob(std::string_view glob);

bool glob_matches(const std::string &glob, std::string_view name);

} // namespace bulkhead::policy
