// Confines the calling process. The launcher then executes the command in place, so signals,
// status and job control are the command's own.
#pragma once

#include "sandbox/plan.h"

namespace bulkhead::sandbox {

// After an error the process may be confined in part, and must not run the command.
Result<> confine_self(const Options &options, const Notice &notice);

} // namespace bulkhead::sandbox
