#include "base/address.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <cstring>

namespace bulkhead {
namespace {

constexpr std::array<uint8_t, 12> mapped_prefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr unsigned mapped_bits = 8 * mapped_prefix.size();

int call_with(int (*call)(int, const sockaddr *, socklen_t), int fd, const SocketAddress &address) {
    const std::string_view raw = address.ip.raw();
    sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(address.port)};
    sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(address.port)};
    std::memcpy(address.ip.is_v4() ? static_cast<void *>(&four.sin_addr) : &six.sin6_addr, raw.data(), raw.size());
    return address.ip.is_v4() ? call(fd, reinterpret_cast<sockaddr *>(&four), sizeof(four))
                              : call(fd, reinterpret_cast<sockaddr *>(&six), sizeof(six));
}

} // namespace

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
    const bool is_v6 = text.find(':') != std::string_view::npos;
    std::array<char, 16> raw{};
    if (text.find('\0') != std::string_view::npos ||
        inet_pton(is_v6 ? AF_INET6 : AF_INET, std::string(text).c_str(), raw.data()) != 1) {
        return std::nullopt;
    }
    return from_bytes({raw.data(), is_v6 ? raw.size() : 4});
}

IpAddress IpAddress::from_bytes(std::string_view bytes) {
    IpAddress address;
    std::ranges::copy(mapped_prefix, address.bytes.begin());
    std::ranges::copy_backward(bytes, address.bytes.end());
    return address;
}

bool IpAddress::is_v4() const {
    return std::equal(mapped_prefix.begin(), mapped_prefix.end(), bytes.begin());
}

std::string_view IpAddress::raw() const {
    return std::string_view(reinterpret_cast<const char *>(bytes.data()), bytes.size())
        .substr(is_v4() ? mapped_prefix.size() : 0);
}

std::string IpAddress::text() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    const std::string_view own = raw();
    return inet_ntop(family(), &own.front(), text.data(), text.size());
}

std::optional<IpRange> IpRange::parse(std::string_view text) {
    const size_t slash = text.find('/');
    const auto base = IpAddress::parse(text.substr(0, slash));
    if (!base || slash == std::string_view::npos) {
        return base ? std::optional(IpRange{*base}) : std::nullopt;
    }
    const unsigned skipped = text.find(':') == std::string_view::npos ? mapped_bits : 0;
    const auto bits = to_integer<uint8_t>(text.substr(slash + 1));
    return bits && *bits + skipped <= 128 ? std::optional(IpRange{*base, *bits + skipped}) : std::nullopt;
}

// A short IPv6 prefix holds no IPv4 address.
bool IpRange::contains(const IpAddress &address) const {
    const size_t whole = bits / 8;
    return address.is_v4() == base.is_v4() &&
           std::equal(base.bytes.begin(), base.bytes.begin() + whole, address.bytes.begin()) &&
           (bits % 8 == 0 || (base.bytes.at(whole) ^ address.bytes.at(whole)) >> (8 - bits % 8) == 0);
}

std::string IpRange::text() const {
    return fmt::format("{}/{}", base.text(), base.is_v4() ? std::max(bits, mapped_bits) - mapped_bits : bits);
}

SocketAddress SocketAddress::from(const sockaddr &address) {
    const auto &four = reinterpret_cast<const sockaddr_in &>(address);
    if (address.sa_family == AF_INET) {
        return {IpAddress::from_bytes({reinterpret_cast<const char *>(&four.sin_addr), 4}), ntohs(four.sin_port)};
    }
    const auto &six = reinterpret_cast<const sockaddr_in6 &>(address);
    return {IpAddress::from_bytes({reinterpret_cast<const char *>(&six.sin6_addr), 16}), ntohs(six.sin6_port)};
}

SocketAddress SocketAddress::of_socket(int fd) {
    sockaddr_storage own{};
    socklen_t size = sizeof(own);
    getsockname(fd, reinterpret_cast<sockaddr *>(&own), &size);
    return from(reinterpret_cast<sockaddr &>(own));
}

int SocketAddress::bind(int fd) const {
    return call_with(::bind, fd, *this);
}

int SocketAddress::connect(int fd) const {
    return call_with(::connect, fd, *this);
}

IpAddress loopback_address(int family) {
    return *IpAddress::parse(family == AF_INET ? "127.0.0.1" : "::1");
}

std::vector<IpAddress> addresses_of(const std::string &host) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo *list = nullptr;
    std::vector<IpAddress> addresses;
    if (getaddrinfo(host.c_str(), nullptr, &hints, &list) == 0) {
        for (const addrinfo *each = list; each != nullptr; each = each->ai_next) {
            addresses.push_back(SocketAddress::from(*each->ai_addr).ip);
        }
        freeaddrinfo(list);
    }
    return addresses;
}

} // namespace bulkhead
