// Cgroup patterns, in the form that the kernel matches: `*`, `?` and `[...]`, none of which takes a `/`.
#pragma once

#include "bpf/shared.h"
#include "policy/result.h"

#include <string_view>

namespace bulkhead::policy {

Result<bh_pattern> compile_glob(std::string_view glob);

} // namespace bulkhead::policy
