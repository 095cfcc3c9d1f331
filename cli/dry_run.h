// What --dry-run prints.
#pragma once

#include "config/edit_check.h"

namespace bulkhead::cli {

// Who would gain and lose what, and which of this node's stored denials would end otherwise. Returns the exit status.
int print_changes(const std::string &directory, const config::CheckedEdit &edit, bool as_json);

} // namespace bulkhead::cli
