#include "sandbox/relay/http.h"

#include "base/text.h"

namespace bulkhead::relay {
namespace {

constexpr size_t max_head_size = 64 << 10;
constexpr size_t max_unanswered = 1024;

HttpFilter &filter_of(http_parser *parser) {
    return *static_cast<HttpFilter *>(parser->data);
}

// Just past the empty line, or npos. A bare LF ends a head too, so that it is refused and not awaited.
size_t end_of_head(std::string_view input, size_t from) {
    for (size_t at = from; (at = input.find('\n', at)) != std::string_view::npos; at++) {
        if (starts_with_any(input.substr(at + 1), {"\n", "\r\n"})) {
            return input.find('\n', at + 1) + 1;
        }
    }
    return std::string_view::npos;
}

} // namespace

std::string error_response(unsigned status, const std::string &message) {
    const std::string body = fmt::format("bulkhead: {}\n", message);
    return fmt::format("HTTP/1.1 {} {}\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: "
                       "nosniff\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
                       status, http_status_str(static_cast<http_status>(status)), body.size(), body);
}

// Trailers come as headers after the head, and are dropped.
const http_parser_settings &HttpFilter::request_callbacks() {
    static const http_parser_settings callbacks = {
        .on_url =
            [](http_parser *parser, const char *bytes, size_t size) {
                filter_of(parser).request_.target.append(bytes, size);
                return 0;
            },
        .on_header_field =
            [](http_parser *parser, const char *bytes, size_t size) {
                if (HttpFilter &self = filter_of(parser); !self.has_head_) { // which is parsed in one piece
                    self.request_.headers.emplace_back(std::string(bytes, size), "");
                }
                return 0;
            },
        .on_header_value =
            [](http_parser *parser, const char *bytes, size_t size) {
                if (HttpFilter &self = filter_of(parser); !self.has_head_ && !self.request_.headers.empty()) {
                    self.request_.headers.back().second = trimmed({bytes, size});
                }
                return 0;
            },
        .on_headers_complete =
            [](http_parser *parser) {
                filter_of(parser).has_head_ = true;
                return 0;
            },
        .on_body =
            [](http_parser *parser, const char *bytes, size_t size) {
                HttpFilter &self = filter_of(parser);
                if (self.stage_ != Stage::body) {
                    return 1;
                }
                self.to_server += self.is_chunked_ ? fmt::format("{:x}\r\n", size) : "";
                self.to_server.append(bytes, size);
                self.to_server += self.is_chunked_ ? "\r\n" : "";
                return 0;
            },
        .on_message_complete =
            [](http_parser *parser) {
                filter_of(parser).is_complete_ = true;
                http_parser_pause(parser, 1);
                return 0;
            }};
    return callbacks;
}

const http_parser_settings &HttpFilter::response_callbacks() {
    static const http_parser_settings callbacks = {.on_headers_complete =
                                                       [](http_parser *parser) {
                                                           const std::deque<Pending> &unanswered =
                                                               filter_of(parser).unanswered_;
                                                           const unsigned status = parser->status_code;
                                                           const bool lacks_body =
                                                               status < 200 || status == 204 || status == 304 ||
                                                               (!unanswered.empty() && unanswered.front().is_head);
                                                           return lacks_body ? 1 : 0;
                                                       },
                                                   .on_message_complete =
                                                       [](http_parser *parser) {
                                                           http_parser_pause(parser, 1);
                                                           return 0;
                                                       }};
    return callbacks;
}

HttpFilter::HttpFilter(Hooks hooks) : hooks_(std::move(hooks)) {
    requests_.data = responses_.data = this;
    http_parser_init(&responses_, HTTP_RESPONSE);
}

Result<size_t> HttpFilter::parse(std::string_view bytes) {
    const size_t size = http_parser_execute(&requests_, &request_callbacks(), &bytes.front(), bytes.size());
    const auto code = static_cast<http_errno>(requests_.http_errno);
    return code == HPE_OK || code == HPE_PAUSED ? Result<size_t>(size) : fail("{}", http_errno_description(code));
}

// Returns how much it has taken. An error's code is EACCES where the request is well-formed, but refused.
Result<size_t> HttpFilter::read_head(std::string_view input) {
    if (input.starts_with("\r\n")) {
        searched_ = 0;
        return 2;
    }
    const size_t size = end_of_head(input, searched_);
    request_ = {};
    if (std::min(size, input.size()) > max_head_size) {
        return fail("its head has over {} KiB", max_head_size >> 10);
    }
    searched_ = size == std::string_view::npos ? std::max<size_t>(input.size(), 2) - 2 : 0;
    if (size == std::string_view::npos) {
        return 0;
    }
    http_parser_init(&requests_, HTTP_REQUEST);
    has_head_ = is_complete_ = false;
    if (TRY(parse(input.substr(0, size))) != size || !has_head_ || requests_.http_major != 1 ||
        requests_.http_minor > 1) {
        return fail("it is not HTTP/1.1");
    }
    request_.method = http_method_str(static_cast<http_method>(requests_.method));
    request_.is_http_1_0 = requests_.http_minor == 0;
    TRY(check_unambiguous(input.substr(0, size), request_));
    is_chunked_ = request_.is_chunked();
    if (request_.method == "CONNECT" || is_chunked_ != ((requests_.flags & F_CHUNKED) != 0)) {
        return fail("the length of its body is in doubt");
    }
    const bool wants_socket = settle_connection(request_);
    if (const Result<> admitted = hooks_.admit(request_); !admitted) {
        return fail_as(EACCES, "{}", admitted.error().message);
    }
    to_server += request_.text();
    unanswered_.push_back({request_.method == "HEAD", wants_socket});
    stage_ = Stage::body;
    return size;
}

// A response of our own must not come in the middle of the server's.
void HttpFilter::stop(std::string response) {
    const bool is_in_body = stage_ == Stage::body;
    farewell = is_in_body ? "" : std::move(response);
    is_done = is_in_body || unanswered_.empty();
    stage_ = Stage::waiting;
}

void HttpFilter::advance() {
    std::string_view rest = input_;
    while (!rest.empty() && (stage_ == Stage::head || stage_ == Stage::body)) {
        if (stage_ == Stage::head && has_lost_track_) {
            is_done = true;
            break;
        }
        const Result<size_t> taken = stage_ == Stage::head ? read_head(rest) : parse(rest);
        if (!taken && taken.error().code != EACCES) {
            hooks_.note_ambiguous(request_, taken.error().message);
        }
        if (!taken) {
            stop(taken.error().code == EACCES
                     ? error_response(403, taken.error().message)
                     : error_response(400, "the request is refused: " + taken.error().message));
            break;
        }
        rest.remove_prefix(*taken);
        if (stage_ == Stage::body && is_complete_) {
            to_server += is_chunked_ ? "0\r\n\r\n" : "";
            const bool must_wait =
                !unanswered_.empty() && (unanswered_.back().wants_socket || unanswered_.size() >= max_unanswered);
            stage_ = must_wait ? Stage::waiting : Stage::head;
        } else if (*taken == 0) {
            break;
        }
    }
    if (stage_ == Stage::tunnel) {
        to_server += std::exchange(rest, {});
    }
    input_ = std::string(rest);
}

void HttpFilter::from_client(std::string_view bytes) {
    input_ += bytes;
    advance();
}

void HttpFilter::end_response() {
    const unsigned status = responses_.status_code;
    const bool is_switch = status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    http_parser_init(&responses_, HTTP_RESPONSE);
    if (unanswered_.empty() || (is_switch && !unanswered_.front().wants_socket)) {
        has_lost_track_ = true;
        return;
    }
    if (status >= 200 || is_switch) {
        unanswered_.pop_front();
    }
    if (stage_ != Stage::waiting || !unanswered_.empty()) {
        return;
    }
    is_done = !farewell.empty();
    if (!is_done) {
        stage_ = is_switch ? Stage::tunnel : Stage::head;
        advance();
    }
}

void HttpFilter::from_server(std::string_view bytes) {
    std::string piece(bytes);
    hooks_.edit_response(piece);
    to_client += piece;
    while (!bytes.empty() && stage_ != Stage::tunnel && !has_lost_track_ && !is_done) {
        bytes.remove_prefix(http_parser_execute(&responses_, &response_callbacks(), &bytes.front(), bytes.size()));
        if (responses_.http_errno == HPE_PAUSED) {
            end_response();
        } else {
            has_lost_track_ = responses_.http_errno != HPE_OK || !bytes.empty();
        }
    }
    is_done |= has_lost_track_ && stage_ == Stage::waiting;
}

} // namespace bulkhead::relay
