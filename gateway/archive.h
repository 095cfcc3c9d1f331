// Serves a directory or a file as a zip, without symlinks or special files.
#pragma once

#include "gateway/descent.h"

namespace bulkhead::gateway {

// What cannot be read is left out, and is named in the log and in a last entry beside `top`.
http::Response answer_archive(const http::Request &request, Transfer transfer, Opened top);

} // namespace bulkhead::gateway
