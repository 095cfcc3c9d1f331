#include "gateway/files.h"

#include "gateway/conditions.h"
#include "gateway/media.h"

#include <nlohmann/json.hpp>

namespace bulkhead::gateway {
namespace {

// It copies, since sendfile() would hand the socket pages that the file's next owner can still write to.
struct Download {
    Transfer transfer;
    Opened file;
    uint64_t start;

    Checked<void> read_confirmed(uint64_t offset, std::span<char> piece) {
        for (size_t filled = 0; filled < piece.size();) {
            const ssize_t got = pread(file.fd.get(), &piece[filled], piece.size() - filled,
                                      static_cast<off_t>(start + offset + filled));
            if (got <= 0) {
                return got < 0 ? refusal_of(errno) : refuse(500, "unreadable", "it shrank while it was read");
            }
            filled += got;
        }
        transfer.add_contents(file);
        return transfer.confirm().map([](bool /*is_renewed*/) {});
    }

    Result<> fill(uint64_t offset, std::span<char> piece) {
        const auto read = read_confirmed(offset, piece);
        return read ? Result<>() : transfer.abort(read.error());
    }
};

http::SizedStream stream_of(Download download, uint64_t size) {
    return {size, std::bind_front(&Download::fill, std::make_shared<Download>(std::move(download)))};
}

} // namespace

Checked<http::Response> answer_file(const http::Request &request, Transfer transfer, Opened file, bool is_raw) {
    const uint64_t size = file.status.stx_size;
    const Validators validators = Validators::of(file.status);
    const unsigned status = status_by_conditions(request, validators);
    if (status == 412) {
        return json_response(status, {{"error", "precondition_failed"}});
    }
    if (status == 304) { // the library sends no body, but its length
        return http::Response{
            status, {{"ETag", validators.tag}}, stream_of({std::move(transfer), std::move(file), 0}, size)};
    }
    const auto part = range_to_send(request, validators, size);
    if (part && part->begin >= part->end) {
        return json_response(416, {{"error", "range_not_satisfiable"}},
                             {{"Content-Range", fmt::format("bytes */{}", size)}});
    }
    const Range range = part.value_or(Range{0, size});
    http::Fields headers = {
        {"Content-Type", is_raw ? media_type(file.place, file.fd.get()) : "text/plain; charset=utf-8"},
        {"Content-Disposition", "inline; " + filename_parameters(request, name_of(file.place))},
        {"Accept-Ranges", "bytes"},
        {"ETag", validators.tag},
        {"Last-Modified", http_date(validators.modified)}};
    if (part) {
        headers.emplace("Content-Range", fmt::format("bytes {}-{}/{}", range.begin, range.end - 1, size));
    }
    http::Response response{part ? 206U : 200U, std::move(headers)};
    Download download{std::move(transfer), std::move(file), range.begin};
    if (range.end - range.begin > http::piece_size) {
        response.body = stream_of(std::move(download), range.end - range.begin);
        return response;
    }
    auto &bytes = response.body.emplace<std::string>(range.end - range.begin, '\0'); // so that it leaves with the head
    return download.read_confirmed(0, bytes).map([&] { return std::move(response); });
}

} // namespace bulkhead::gateway
