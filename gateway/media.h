// The headers that tell a client what a file is, and what to call it.
#pragma once

#include "http/server.h"

namespace bulkhead::gateway {

// By its name. For a name that says nothing, its first bytes tell text from the rest.
std::string media_type(std::string_view path, int file);

// The parameters of Content-Disposition for any name, as in RFC 6266.
std::string filename_parameters(const http::Request &request, std::string_view name);

} // namespace bulkhead::gateway
