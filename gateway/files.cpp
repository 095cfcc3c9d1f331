#include "gateway/files.h"

#include "base/path.h"
#include "base/text.h"
#include "gateway/names_in_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <fmt/chrono.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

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

// Not the system's list, which a container lacks.
constexpr auto media_types = std::to_array<std::pair<std::string_view, const char *>>({
    {" html htm shtm shtml ", "text/html"},
    {" xhtml ", "application/xhtml+xml"},
    {" css ", "text/css"},
    {" js mjs ", "text/javascript"},
    {" txt ", "text/plain"},
    {" csv ", "text/csv"},
    {" tsv ", "text/tab-separated-values"},
    {" md ", "text/markdown"},
    {" xml ", "text/xml"},
    {" xsl xslt ", "application/xml"},
    {" json map ipynb ", "application/json"},
    {" wasm ", "application/wasm"},
    {" pdf ", "application/pdf"},
    {" ps eps ", "application/postscript"},
    {" rtf ", "application/rtf"},
    {" png ", "image/png"},
    {" jpg jpeg ", "image/jpeg"},
    {" gif ", "image/gif"},
    {" webp ", "image/webp"},
    {" avif ", "image/avif"},
    {" svg ", "image/svg+xml"},
    {" ico ", "image/x-icon"},
    {" bmp ", "image/bmp"},
    {" tif tiff ", "image/tiff"},
    {" mp3 ", "audio/mpeg"},
    {" wav ", "audio/x-wav"},
    {" ogg oga ", "audio/ogg"},
    {" flac ", "audio/flac"},
    {" m4a ", "audio/mp4"},
    {" mp4 m4v ", "video/mp4"},
    {" webm ", "video/webm"},
    {" mov ", "video/quicktime"},
    {" mpg mpeg ", "video/mpeg"},
    {" avi ", "video/x-msvideo"},
    {" woff ", "font/woff"},
    {" woff2 ", "font/woff2"},
    {" ttf ", "font/ttf"},
    {" otf ", "font/otf"},
    {" zip ", "application/zip"},
    {" gz tgz ", "application/gzip"},
    {" tar ", "application/x-tar"},
    {" zst ", "application/zstd"},
    {" doc ", "application/msword"},
    {" xls ", "application/vnd.ms-excel"},
    {" parquet ", "application/vnd.apache.parquet"},
    {" h5 hdf5 ", "application/x-hdf5"},
    {" bin exe npy npz pt pkl safetensors ", "application/octet-stream"},
});

bool starts_as_text(int file) {
    std::array<char, 512> start{};
    const ssize_t size = pread(file, start.data(), start.size(), 0);
    return std::ranges::none_of(start.begin(), start.begin() + std::max<ssize_t>(size, 0), [](unsigned char byte) {
        return byte < ' ' && std::string_view("\t\n\f\r\x1b").find(static_cast<char>(byte)) == std::string_view::npos;
    });
}

// UTF-8 text with `_` for each control character, and for those that clients unquote in different ways.
std::string quotable(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const auto lead = static_cast<unsigned char>(text[0]);
        const std::string_view character = text.substr(0, std::max(std::countl_one(lead), 1));
        const bool is_kept =
            lead < 0x80 ? std::isprint(lead) != 0 && lead != '"' && lead != '\\' : quote(character) == character;
        result += is_kept ? character : "_";
        text.remove_prefix(character.size());
    }
    return result;
}

// None unless the request has exactly one, in one of HTTP's three forms.
std::optional<time_t> date_in(const http::Request &request, const std::string &header) {
    const std::string text = request.headers.count(header) == 1 ? http::value_of(request.headers, header) : "";
    for (const char *form : {"%a, %d %b %Y %T GMT", "%A, %d-%b-%y %T GMT", "%a %b %d %T %Y"}) {
        tm parts{};
        if (const char *rest = strptime(text.c_str(), form, &parts); rest != nullptr && *rest == '\0') {
            return timegm(&parts);
        }
    }
    return std::nullopt;
}

bool lists_tag(const http::Request &request, const std::string &header, const std::string &tag, bool takes_weak) {
    for (auto [line, end] = request.headers.equal_range(header); line != end; ++line) {
        for (const std::string &item : split(line->second, ',')) {
            if (const std::string_view listed = trimmed(item);
                listed == "*" || listed == tag || (takes_weak && listed == "W/" + tag)) {
                return true;
            }
        }
    }
    return false;
}

std::optional<uint64_t> number_in(std::string_view text) {
    uint64_t number = UINT64_MAX; // which a larger one leaves
    const auto parsed = std::from_chars(text.begin(), text.end(), number);
    return parsed.ec != std::errc::invalid_argument && parsed.ptr == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<Range> range_of(const std::string &header, uint64_t size) {
    const size_t dash = header.find('-');
    if (strncasecmp(header.c_str(), "bytes=", 6) != 0 || dash == std::string::npos) {
        return std::nullopt;
    }
    const auto first = number_in(header.substr(6, dash - 6));
    const auto last = number_in(header.substr(dash + 1));
    if (dash == 6 && last) {
        return size == 0 && *last != 0 ? std::nullopt : std::optional(Range{size - std::min(size, *last), size});
    }
    if (!first || (last ? *last < *first : dash + 1 != header.size())) {
        return std::nullopt;
    }
    return Range{*first, last && *last < size ? *last + 1 : size};
}

} // namespace

// With the time of the last change, which unlike that of the last write cannot be set back.
Validators Validators::of(const struct statx &status) {
    return {fmt::format(R"("{:x}-{:x}-{:x}.{:x}")", status.stx_ino, status.stx_size, status.stx_ctime.tv_sec,
                        status.stx_ctime.tv_nsec),
            std::clamp<time_t>(status.stx_mtime.tv_sec, 0, time(nullptr))};
}

std::string http_date(time_t time) {
    return fmt::format("{:%a, %d %b %Y %T} GMT", fmt::gmtime(time));
}

unsigned status_by_conditions(const http::Request &request, const Validators &file) {
    if (request.headers.contains("if-match")
            ? !lists_tag(request, "if-match", file.tag, false)
            : file.modified > date_in(request, "if-unmodified-since").value_or(file.modified)) {
        return 412;
    }
    const bool is_unchanged = request.headers.contains("if-none-match")
                                  ? lists_tag(request, "if-none-match", file.tag, true)
                                  : date_in(request, "if-modified-since") >= file.modified;
    return is_unchanged ? 304 : 200;
}

std::optional<Range> range_to_send(const http::Request &request, const Validators &file, uint64_t size) {
    const bool is_current = !request.headers.contains("if-range") ||
                            http::value_of(request.headers, "if-range") == file.tag ||
                            date_in(request, "if-range") == file.modified;
    return is_current && request.method == "GET" ? range_of(http::value_of(request.headers, "range"), size)
                                                 : std::nullopt;
}

std::string media_type(std::string_view path, int file) {
    const std::string_view name = name_of(path);
    std::string suffix = fmt::format(" {} ", name.substr(std::min(name.rfind('.'), name.size() - 1) + 1));
    std::ranges::transform(suffix, suffix.begin(), tolower);
    for (const auto &[suffixes, type] : media_types) {
        if (suffixes.find(suffix) != std::string_view::npos) {
            return type;
        }
    }
    return starts_as_text(file) ? "text/plain" : "application/octet-stream";
}

// curl reads only the plain parameter, and keeps its bytes. Other clients would read those as Latin-1, and some prefer
// that parameter to the exact one, so they get it only where the two agree.
std::string filename_parameters(const http::Request &request, std::string_view name) {
    const std::string text = escaped_name(name);
    const std::string plain = quotable(text);
    const bool is_exact = plain == text && std::ranges::all_of(text, isascii);
    const bool is_curl = http::value_of(request.headers, "user-agent").starts_with("curl/");
    std::string parameters = (is_exact || is_curl ? "filename=\"" + plain + "\"; " : "") + "filename*=UTF-8''";
    for (const unsigned char byte : text) {
        const bool is_plain = std::isalnum(byte) != 0 || byte == '.' || byte == '-' || byte == '_';
        parameters += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
    }
    return parameters;
}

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
