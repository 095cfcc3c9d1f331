// Rule 6 for terminals, without the agent.
#pragma once

#include "base/result.h"

namespace bulkhead::sandbox {

// Replaces /dev/pts with an empty one. The caller's terminal keeps a name, as /dev/console.
Result<> mount_own_terminals();

// Blocks TIOCSTI and TIOCLINUX with seccomp, unless the kernel refuses TIOCSTI itself. Needs no_new_privs.
Result<> block_tty_injection();

} // namespace bulkhead::sandbox
