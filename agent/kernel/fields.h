// Checks the kernel's fields and constants that the programs use. For this folder's sources only.
//
// libbpf finds a field's offset, but takes its size on trust, and leaves a missing one to the verifier.
#pragma once

#include "agent/kernel/btf.h"

struct bulkhead_bpf;

namespace bulkhead::kernel {

// Before the programs load. It takes the fields from the object's own relocations, so it can miss none.
Result<> check_fields(const KernelTypes &kernel, const bulkhead_bpf &skeleton);

} // namespace bulkhead::kernel
