// Serves one file, whole or a range of it.
#pragma once

#include "gateway/transfer.h"

namespace bulkhead::gateway {

// `is_raw` types it by its name. Otherwise it is plain text, which no browser renders.
Checked<http::Response> answer_file(const http::Request &request, Transfer transfer, Opened file, bool is_raw);

} // namespace bulkhead::gateway
