// The command line's grammar.
#pragma once

#include "cli/commands.h"

namespace bulkhead::cli {

// Returns the exit status of the command that the words name.
int dispatch(std::vector<std::string> words);

} // namespace bulkhead::cli
