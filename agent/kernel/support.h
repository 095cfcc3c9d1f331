// Whether this machine can enforce with BPF, found by trying.
#pragma once

#include "api/kernel_features.h"
#include "base/result.h"

namespace bulkhead::kernel {

// Loads, attaches and self-tests a private copy of the programs. A running agent is not affected.
Result<api::KernelFeatures> try_enforcing();

} // namespace bulkhead::kernel
