#include "gateway/host.h"

#include "http/peers.h"

#include <arpa/inet.h>

#include <algorithm>

namespace bulkhead::gateway {
namespace {

// In lower case, without brackets, and without the port, which a tunnel may change.
std::string host_in(std::string_view authority) {
    if (const size_t end = authority.find_last_not_of("0123456789"); end < authority.size() && authority[end] == ':') {
        authority = authority.substr(0, end);
    }
    const bool has_brackets = authority.starts_with('[') && authority.ends_with(']');
    std::string host(has_brackets ? authority.substr(1, authority.size() - 2) : authority);
    std::ranges::transform(host, host.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return host;
}

bool is_loopback(const std::string &host) {
    in_addr address{};
    return host == "localhost" || host == "::1" ||
           (inet_pton(AF_INET, host.c_str(), &address) == 1 && host.starts_with("127."));
}

} // namespace

bool has_own_host(const http::Request &request, const std::vector<std::string> &listen_addresses) {
    const auto [first, last] = request.headers.equal_range("host");
    return std::all_of(first, last, [&](const auto &header) {
        const std::string host = host_in(header.second);
        if (is_loopback(host) || std::ranges::count(listen_addresses, host, host_in) != 0) {
            return true;
        }
        const auto ends = http::ends_of(request.socket);
        return ends && (ends->own.ss_family == AF_UNIX || host == http::numeric_host(ends->own));
    });
}

} // namespace bulkhead::gateway
