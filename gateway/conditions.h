// Conditional requests and ranges, as in sections 13 and 14 of RFC 9110.
#pragma once

#include "http/server.h"

#include <sys/stat.h>

#include <optional>

namespace bulkhead::gateway {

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

} // namespace bulkhead::gateway
