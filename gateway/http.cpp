#include "gateway/http.h"

#include "base/text.h"

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <civetweb.h>
#include <nlohmann/json.hpp>
#include <poll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

namespace bulkhead::gateway {
namespace {

namespace http = boost::beast::http;

constexpr size_t max_head_size = 32 << 10;
constexpr size_t chunk_size = 32 << 10;
constexpr auto head_patience = std::chrono::seconds(30);

Request request_of(const http::request<http::empty_body> &message) {
    const std::string target(message.target().data(), message.target().size());
    const size_t mark = std::min(target.find('?'), target.size());
    Request request{{message.method_string().data(), message.method_string().size()},
                    percent_decoded(target.substr(0, mark))};
    for (const std::string &pair : split(target.substr(std::min(mark + 1, target.size())), '&')) {
        const size_t sign = std::min(pair.find('='), pair.size());
        request.query.emplace(percent_decoded(pair.substr(0, sign), true),
                              percent_decoded(pair.substr(std::min(sign + 1, pair.size())), true));
    }
    for (const auto &field : message) {
        std::string name(field.name_string().data(), field.name_string().size());
        std::ranges::transform(name, name.begin(), tolower);
        request.headers.emplace(name, std::string(field.value().data(), field.value().size()));
    }
    return request;
}

} // namespace

std::string percent_decoded(std::string_view text, bool is_form) {
    std::string decoded(text.size() + 1, '\0');
    decoded.resize(mg_url_decode(text.data(), static_cast<int>(text.size()), decoded.data(),
                                 static_cast<int>(decoded.size()), is_form ? 1 : 0));
    return decoded;
}

std::string json_text(const nlohmann::json &value) {
    return value.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

std::optional<Request> Connection::next_request() {
    http::request_parser<http::empty_body> parser;
    parser.header_limit(max_head_size);
    const auto deadline = std::chrono::steady_clock::now() + head_patience;
    while (is_open_ && keeps_alive_) {
        boost::beast::error_code error = http::error::need_more;
        if (!input_.empty()) {
            input_.erase(0, parser.put(boost::asio::buffer(input_), error));
        }
        if (error != http::error::need_more) {
            const bool is_good = !error && parser.is_done();
            keeps_alive_ = is_good && parser.get().keep_alive() && parser.get().version() >= 11;
            can_chunk_ = parser.get().version() >= 11;
            is_head_ = parser.get().method() == http::verb::head;
            if (is_good) {
                return request_of(parser.get());
            }
            reply(error == http::error::header_limit ? 431 : 400,
                  {{"error", "bad_request"}, {"detail", error ? error.message() : "a request has no body here"}});
            break;
        }
        std::array<char, 8192> block{};
        pollfd readable{fd(), POLLIN};
        const auto left =
            std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now()).count();
        const ssize_t size =
            left > 0 && poll(&readable, 1, static_cast<int>(left)) > 0 ? read(fd(), block.data(), block.size()) : 0;
        is_open_ = size > 0;
        input_.append(block.data(), std::max<ssize_t>(size, 0));
    }
    return std::nullopt;
}

bool Connection::send(std::string_view bytes) {
    return is_open_ = is_open_ && os::write_all(fd(), bytes);
}

bool Connection::start(int status, const Fields &headers, std::optional<uint64_t> size) {
    is_chunked_ = !size && can_chunk_;
    // A served page gets an origin of its own, so its scripts cannot act as the gateway's.
    std::string head = fmt::format("HTTP/1.1 {} {}\r\nContent-Security-Policy: sandbox allow-scripts\r\n"
                                   "X-Content-Type-Options: nosniff\r\nCache-Control: private, no-cache\r\n",
                                   status, mg_get_response_code_text(nullptr, status));
    for (const auto &[name, value] : headers) {
        head += fmt::format("{}: {}\r\n", name, value);
    }
    head += size && status != 204 ? fmt::format("Content-Length: {}\r\n", *size) : "";
    head += is_chunked_ ? "Transfer-Encoding: chunked\r\n" : "";
    return send(head + (keeps_alive_ ? "\r\n" : "Connection: close\r\n\r\n")) && !is_head_;
}

bool Connection::flush() {
    const std::string bytes = std::exchange(output_, {});
    return bytes.empty() || send(is_chunked_ ? fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes) : bytes);
}

bool Connection::write(std::string_view bytes) {
    output_ += is_head_ ? "" : bytes;
    return (output_.size() < chunk_size || flush()) && is_open_ && !is_head_;
}

bool Connection::write_file(int file, off_t offset, uint64_t size) {
    while (size > 0 && is_open_) {
        const ssize_t sent = sendfile(fd(), file, &offset, size);
        is_open_ = sent > 0; // or the file has shrunk
        size -= sent;
    }
    return is_open_;
}

void Connection::finish() {
    if (flush() && is_chunked_ && !is_head_) {
        send("0\r\n\r\n");
    }
}

void Connection::reply(int status, const nlohmann::json &body, Fields headers) {
    const std::string text = json_text(body) + "\n";
    headers.emplace("Content-Type", "application/json");
    start(status, headers, text.size());
    write(text);
    finish();
}

// Closing with a request unread would reset the connection, and the reply might be lost.
void Connection::turn_away(int status, const nlohmann::json &body) {
    keeps_alive_ = false;
    reply(status, body);
    shutdown(fd(), SHUT_WR);
    std::array<char, max_head_size> unread{};
    recv(fd(), unread.data(), unread.size(), MSG_DONTWAIT);
}

} // namespace bulkhead::gateway
