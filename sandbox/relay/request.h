// The head of an HTTP/1 request: what is refused in it, and the form in which it goes on.
#pragma once

#include "base/result.h"

#include <vector>

namespace bulkhead::relay {

// A server may take the method from one of these.
inline constexpr std::array method_headers = {"x-http-method-override", "x-http-method", "x-method-override"};

struct Request {
    std::string method, target;
    bool is_http_1_0 = false;
    std::vector<std::pair<std::string, std::string>> headers;

    [[nodiscard]] std::vector<std::string> values_of(std::string_view lower_name) const;
    void remove(std::string_view lower_name);

    [[nodiscard]] bool is_chunked() const { return !values_of("transfer-encoding").empty(); }
    [[nodiscard]] std::string text() const;
};

// For what servers read differently, and the parser lets pass. `head` is the text that `request` was parsed from.
Result<> check_unambiguous(std::string_view head, const Request &request);

// Leaves in `Connection` and `Upgrade` only what keeps later requests readable. Returns whether it asks for a
// WebSocket.
bool settle_connection(Request &request);

} // namespace bulkhead::relay
