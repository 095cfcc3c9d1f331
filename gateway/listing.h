// Serves a directory as JSON. A symlink is named, and never followed.
#pragma once

#include "gateway/descent.h"

namespace bulkhead::gateway {

// `path` is the caller's name for the directory.
http::Response answer_listing(Transfer transfer, Opened directory, const std::string &path, size_t depth);

} // namespace bulkhead::gateway
