// The supervisor's threads, which take the workload's calls and answer them.
#pragma once

#include "sandbox/supervisor/state.h"

namespace bulkhead::sandbox::supervisor {

// Returns once the workload's last process has ended.
void serve(State &state);

} // namespace bulkhead::sandbox::supervisor
