// The agent's log of denials: JSON lines on stdout or, where that is the journal, entries with fields.
#pragma once

#include "denials/denial.h"

#include <span>

namespace bulkhead::cli {

// Returns how many it wrote.
size_t log_denials(std::span<const denials::Denial> denials);

} // namespace bulkhead::cli
