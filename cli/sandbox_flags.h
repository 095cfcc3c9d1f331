// The flags that describe a sandbox, which `run` and `why` share.
#pragma once

#include "cli/folders.h"
#include "sandbox/spec/context.h"

namespace bulkhead::cli {

// Returns the flags that change the sandbox's rights.
std::vector<Option> add_sandbox_flags(Command &command, sandbox::Options &options);

Option add_profile_flag(Command &command, sandbox::Options &options);
Option add_variable_flag(Command &command, sandbox::Options &options);
Option add_gap_flag(Command &command, sandbox::Options &options);

// The folder is read only where there is no agent to ask.
sandbox::Options with_config_folder(sandbox::Options options, const Folders &folders);

} // namespace bulkhead::cli
