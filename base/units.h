// Lengths of time and sizes, as people type them.
#pragma once

#include "base/result.h"

#include <chrono>

namespace bulkhead {

Result<std::chrono::seconds> parse_duration(std::string_view text); // 90s, 15m, 1.5h, 30d, 2w
Result<uint64_t> parse_size(std::string_view text);                 // 256MiB, 1 GB

} // namespace bulkhead
