#include "gateway/files.h"

#include <civetweb.h>
#include <nlohmann/json.hpp>

#include <charconv>

namespace bulkhead::gateway {
namespace {

struct Range {
    uint64_t begin, end;
};

std::optional<uint64_t> number_in(std::string_view text) {
    uint64_t number = 0;
    const auto parsed = std::from_chars(text.begin(), text.end(), number);
    return parsed.ec == std::errc() && parsed.ptr == text.end() ? std::optional(number) : std::nullopt;
}

// None for a header that is not one range of bytes, which HTTP lets a server ignore.
std::optional<Range> range_of(std::string_view header, uint64_t size) {
    const size_t dash = header.find('-');
    if (!header.starts_with("bytes=") || dash == std::string_view::npos) {
        return std::nullopt;
    }
    const auto first = number_in(header.substr(6, dash - 6));
    const auto last = number_in(header.substr(dash + 1));
    if (dash == 6 && last) {
        return Range{size - std::min(size, *last), size};
    }
    if (!first || (last ? *last < *first : dash + 1 != header.size())) {
        return std::nullopt;
    }
    return Range{*first, last && *last < size ? *last + 1 : size};
}

} // namespace

void send_file(Connection &connection, const Request &request, const Opened &file, bool is_raw) {
    const uint64_t size = file.status.stx_size;
    const std::string version = fmt::format(R"("{:x}-{:x}-{:x}.{:x}")", file.status.stx_ino, size,
                                            file.status.stx_mtime.tv_sec, file.status.stx_mtime.tv_nsec);
    const auto asked = request.headers.find("range");
    const auto condition = request.headers.find("if-range");
    const bool is_current = condition == request.headers.end() || condition->second == version;
    const auto part = asked != request.headers.end() && is_current ? range_of(asked->second, size) : std::nullopt;
    if (part && part->begin >= part->end) {
        connection.reply(416, {{"error", "range_not_satisfiable"}},
                         {{"Content-Range", fmt::format("bytes */{}", size)}});
        return;
    }
    const Range range = part.value_or(Range{0, size});
    Fields headers = {
        {"Content-Type", is_raw ? mg_get_builtin_mime_type(file.place.c_str()) : "text/plain; charset=utf-8"},
        {"Accept-Ranges", "bytes"},
        {"ETag", version}};
    if (part) {
        headers.emplace("Content-Range", fmt::format("bytes {}-{}/{}", range.begin, range.end - 1, size));
    }
    if (connection.start(part ? 206 : 200, headers, range.end - range.begin)) {
        connection.write_file(file.fd.get(), static_cast<off_t>(range.begin), range.end - range.begin);
    }
}

} // namespace bulkhead::gateway
