// Whether this machine can enforce with BPF, found by trying.
#pragma once

#include "agent/kernel/fit.h"
#include "base/result.h"

namespace bulkhead::kernel {

// Loads, attaches and self-tests a private copy of the programs. A running agent is not affected.
Result<Fit> try_enforcing();

// Adds the likely cause and its cure to a failure to load, attach or self-test.
Error with_advice(Error error);

} // namespace bulkhead::kernel
