// Serves one file, whole or a range of it.
#pragma once

#include "gateway/access.h"

namespace bulkhead::gateway {

// `is_raw` types it by its name. Otherwise it is plain text, which no browser renders.
void send_file(Connection &connection, const Request &request, const Opened &file, bool is_raw);

} // namespace bulkhead::gateway
