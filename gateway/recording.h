// The kernel sees only the gateway open a file. So the gateway tells bulkhead's agent for whom it serves a recorded
// one.
#pragma once

#include "gateway/access.h"

namespace bulkhead::gateway {

// None if the file is not recorded.
std::optional<std::string> recorded_name_of(const Access &access, const std::string &place);

// Succeeds once the agent has stored the records. Otherwise nothing of those files may be sent.
Checked<void> record(const Access &access, const std::vector<std::string> &names, bool is_write = false);

} // namespace bulkhead::gateway
