// Runs one of the system's programs for what it prints.
#pragma once

#include "base/result.h"

#include <vector>

namespace bulkhead::sandbox {

// It runs in /, with only these variables. Its stdin is a sealed memfd and its stdout a socket, since a workload could
// reopen a pipe or an unsealed file through /proc. The error's code is EINVAL if the program fails.
Result<std::string> output_of(std::vector<std::string> words, std::string_view input,
                              std::vector<std::string> variables);

} // namespace bulkhead::sandbox
