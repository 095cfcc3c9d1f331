// Serves one file, whole or a range of it, with the headers that say what it is and what to call it.
#pragma once

#include "gateway/transfer.h"
#include "http/server.h"

namespace bulkhead::gateway {

// By its name. For a name that says nothing, its first bytes tell text from the rest.
std::string media_type(std::string_view path, int file);

// The parameters of Content-Disposition for any name, as in RFC 6266.
std::string filename_parameters(const http::Request &request, std::string_view name);

// `is_raw` types it by its name. Otherwise it is plain text, which no browser renders.
Checked<http::Response> answer_file(const http::Request &request, Transfer transfer, Opened file, bool is_raw);

} // namespace bulkhead::gateway
