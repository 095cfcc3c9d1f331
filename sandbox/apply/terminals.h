// Rule 6 for terminals, without the agent.
#pragma once

#include "base/result.h"

namespace bulkhead::sandbox {

// Replaces /dev/pts with an empty one. The caller's terminal keeps a name, as /dev/console.
Result<> mount_own_terminals();

// Refuses the ioctls that type into a terminal, unless the kernel does. Needs no_new_privs.
Result<> block_tty_injection();

} // namespace bulkhead::sandbox
