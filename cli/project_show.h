// The `project` commands that change nothing: list, show and history.
#pragma once

#include "cli/command.h"

namespace bulkhead::cli {

void add_project_queries(Command &group);

} // namespace bulkhead::cli
