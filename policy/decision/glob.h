// Globs, in the form that the kernel matches: `*`, `?` and `[...]`, none of which takes a `/`.
#pragma once

#include "base/result.h"
#include "bpf/shared.h"

#include <string_view>

namespace bulkhead::policy {

Result<bh_glob> compile_glob(std::string_view glob);

} // namespace bulkhead::policy
