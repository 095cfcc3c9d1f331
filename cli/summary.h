// What a user should know when a sandbox with a PID namespace has ended.
#pragma once

#include "cli/folders.h"
#include "sandbox/apply/apply.h"

namespace bulkhead::cli {

// On stderr: what was refused, and the changed files that git ignores and that can run. Nothing if there is neither.
void print_summary(const Folders &folders, const sandbox::Ending &ending);

} // namespace bulkhead::cli
