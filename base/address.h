// IP addresses of both families, and sockets' addresses.
#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead {

// An IPv4 address is kept in its IPv4-mapped form.
struct IpAddress {
    std::array<uint8_t, 16> bytes{};

    static std::optional<IpAddress> parse(std::string_view text);
    static IpAddress from_bytes(std::string_view bytes); // 4 or 16 of them

    [[nodiscard]] bool is_v4() const;
    [[nodiscard]] int family() const { return is_v4() ? AF_INET : AF_INET6; }
    [[nodiscard]] std::string_view raw() const; // 4 or 16 bytes
    [[nodiscard]] std::string text() const;

    auto operator<=>(const IpAddress &) const = default;
};

struct IpRange {
    IpAddress base;
    unsigned bits = 128; // of the IPv6 form

    static std::optional<IpRange> parse(std::string_view text); // ADDRESS or ADDRESS/BITS

    [[nodiscard]] bool contains(const IpAddress &address) const;
    [[nodiscard]] std::string text() const;
};

struct SocketAddress {
    IpAddress ip;
    uint16_t port = 0;

    static SocketAddress from(const sockaddr &address);
    static SocketAddress of_socket(int fd);

    // As the system calls of those names.
    [[nodiscard]] int bind(int fd) const;
    [[nodiscard]] int connect(int fd) const;

    auto operator<=>(const SocketAddress &) const = default;
};

IpAddress loopback_address(int family);

std::vector<IpAddress> addresses_of(const std::string &host); // asks the name service. Empty on any error

} // namespace bulkhead
