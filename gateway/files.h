// Serves one file, whole or a range of it, with the headers that say what it is and what to call it.
#pragma once

#include "gateway/transfer.h"
#include "http/server.h"
#include <optional>
#include <sys/stat.h>

namespace bulkhead::gateway {

// Conditional requests and ranges are as in sections 13 and 14 of RFC 9110.
struct Validators {
    std::string tag;
    time_t modified = 0;

    static Validators of(const struct statx &status);
};

std::string http_date(time_t time);

// 412, 304, or else 200.
unsigned status_by_conditions(const http::Request &request, const Validators &file);

struct Range {
    uint64_t begin, end; // none of the file lies in it unless `begin` is the less
};

// None where the whole file is to be sent. That includes several ranges, which HTTP lets a server ignore.
std::optional<Range> range_to_send(const http::Request &request, const Validators &file, uint64_t size);

// By its name. For a name that says nothing, its first bytes tell text from the rest.
std::string media_type(std::string_view path, int file);

// The parameters of Content-Disposition for any name, as in RFC 6266.
std::string filename_parameters(const http::Request &request, std::string_view name);

// `is_raw` types it by its name. Otherwise it is plain text, which no browser renders.
Checked<http::Response> answer_file(const http::Request &request, Transfer transfer, Opened file, bool is_raw);

} // namespace bulkhead::gateway
