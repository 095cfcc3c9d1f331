// Whether a supervisor can run here.
#pragma once

#include "base/result.h"

namespace bulkhead::sandbox {

// `has_namespace` says that the sandbox gets the mounts layer, and with it the privileges that come with that.
Result<> try_supervising(bool has_namespace);

// Whether Yama keeps a process from reading the memory of one that it has not started.
bool needs_ptrace_privilege();

} // namespace bulkhead::sandbox
