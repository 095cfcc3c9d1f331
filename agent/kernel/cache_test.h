// Proof that the programs see what outdates their cache. They attach to a static function of the kernel, and a compiler
// may have inlined some of its calls and kept a copy for the others.
#pragma once

#include "agent/kernel/programs.h"

namespace bulkhead::kernel {

// Makes, renames and exchanges directories beneath `scratch`, and removes them. False in any doubt.
bool is_cache_outdated_by_moves(const Programs &programs, const std::string &scratch);

} // namespace bulkhead::kernel
