#include "sandbox/relay/request.h"

#include "base/text.h"

#include <algorithm>

namespace bulkhead::relay {
namespace {

bool is_token(std::string_view name) {
    return !name.empty() && std::ranges::all_of(name, [](unsigned char byte) {
        return isalnum(byte) != 0 || std::string_view("!#$%&'*+-.^_`|~").find(byte) != std::string_view::npos;
    });
}

Result<> check_lines(std::string_view head) {
    const std::vector<std::string> lines = split(head, '\n');
    if (!head.ends_with("\r\n\r\n") || std::ranges::any_of(lines, [](const std::string &line) {
            return line.find('\r') != line.size() - 1 || line.find('\0') != std::string::npos;
        })) {
        return fail("a line does not end in CR and LF");
    }
    if (std::ranges::count(lines.front(), ' ') != 2 || lines.front().find('\t') != std::string::npos) {
        return fail("its first line has stray spaces");
    }
    for (size_t index = 1; index + 1 < lines.size(); index++) {
        if (!is_token(lines[index].substr(0, lines[index].find(':')))) {
            return fail("a header is folded, or its name is malformed");
        }
    }
    return {};
}

bool has_body(const Request &request) {
    return request.is_chunked() ||
           std::ranges::any_of(request.values_of("content-length"), [](const std::string &size) {
               return size.find_first_not_of('0') != std::string::npos;
           });
}

} // namespace

std::vector<std::string> Request::values_of(std::string_view lower_name) const {
    std::vector<std::string> values;
    for (const auto &[name, value] : headers) {
        if (replaced(in_lower_case(name), "_", "-") == lower_name) { // as CGI reads it
            values.push_back(value);
        }
    }
    return values;
}

void Request::remove(std::string_view lower_name) {
    std::erase_if(headers,
                  [&](const auto &header) { return replaced(in_lower_case(header.first), "_", "-") == lower_name; });
}

std::string Request::text() const {
    std::string text = fmt::format("{} {} HTTP/1.{}\r\n", method, target, is_http_1_0 ? 0 : 1);
    for (const auto &[name, value] : headers) {
        text += fmt::format("{}: {}\r\n", name, value);
    }
    return text + "\r\n";
}

Result<> check_unambiguous(std::string_view head, const Request &request) {
    TRY(check_lines(head));
    if (!(request.target.starts_with('/') || (request.target == "*" && request.method == "OPTIONS")) ||
        std::ranges::any_of(request.target,
                            [](unsigned char byte) { return byte <= ' ' || byte == 0x7f || byte == '#'; })) {
        return fail("its target is not a plain path");
    }
    for (const auto &[name, value] : request.headers) {
        if (const std::string lower = in_lower_case(name); lower == "content_length" || lower == "transfer_encoding") {
            return fail("it has the header {}", name);
        }
    }
    const std::vector<std::string> lengths = request.values_of("content-length");
    const std::vector<std::string> codings = request.values_of("transfer-encoding");
    if (lengths.size() + codings.size() > 1 || (!lengths.empty() && !to_integer<uint64_t>(lengths.front())) ||
        (!codings.empty() && (in_lower_case(codings.front()) != "chunked" || request.is_http_1_0))) {
        return fail("the length of its body is in doubt");
    }
    const size_t hosts = request.values_of("host").size();
    return hosts == 1 || (hosts == 0 && request.is_http_1_0) ? Result<>() : fail("it needs exactly one Host");
}

// A proxy drops the headers that `Connection` names. Some servers take the body of a GET for the next request, so that
// ends the connection. An upgrade to HTTP/2 would hide every later request.
bool settle_connection(Request &request) {
    std::vector<std::string> options;
    for (const std::string &option : split(in_lower_case(joined(request.values_of("connection"), ",")), ',')) {
        options.emplace_back(trimmed(option));
    }
    const auto has = [&](const char *option) { return std::ranges::count(options, option) != 0; };
    const bool is_bodiless = request.method != "POST" && request.method != "PUT" && request.method != "PATCH";
    const bool wants_socket = has("upgrade") && request.method == "GET" && !has_body(request) &&
                              in_lower_case(joined(request.values_of("upgrade"), ",")) == "websocket";
    request.remove("connection");
    request.remove("http2-settings");
    if (wants_socket) {
        request.headers.emplace_back("Connection", "Upgrade");
        return true;
    }
    request.remove("upgrade");
    if (has("close") || (is_bodiless && has_body(request))) {
        request.headers.emplace_back("Connection", "close");
    } else if (has("keep-alive")) {
        request.headers.emplace_back("Connection", "keep-alive");
    }
    return false;
}

} // namespace bulkhead::relay
