// A seccomp filter for what a network namespace does not hold.
#pragma once

#include "base/result.h"

namespace bulkhead::sandbox {

// Keeps the workload from the families of sockets that ignore the namespace, such as vsock, and from io_uring, which
// could make one. And from request_key(2), for which the kernel would look a name up outside. Needs no_new_privs.
Result<> block_other_families();

} // namespace bulkhead::sandbox
