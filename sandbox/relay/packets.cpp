#include "sandbox/relay/packets.h"

#include <netinet/in.h>

namespace bulkhead::relay {

uint32_t number_at(std::string_view bytes, size_t offset, size_t size) {
    uint32_t number = 0;
    for (const unsigned char byte : bytes.substr(offset, size)) {
        number = number << 8 | byte;
    }
    return number;
}

std::optional<sandbox::Flow> parse_packet(std::string_view packet) {
    const bool is_v4 = packet.starts_with('\x45');
    const size_t header_size = is_v4 ? 20 : 40;
    const size_t address_size = is_v4 ? 4 : 16;
    constexpr uint32_t fragment_offset = 0x1fff;
    if (packet.size() < header_size + 8 ||
        (is_v4 ? (number_at(packet, 6, 2) & fragment_offset) != 0 : number_at(packet, 0, 1) >> 4 != 6)) {
        return std::nullopt;
    }
    const uint32_t protocol = number_at(packet, is_v4 ? 9 : 6, 1);
    if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) {
        return std::nullopt;
    }
    const auto end = [&](size_t index) { // the addresses end the IP header, and the ports start the next
        return SocketAddress{
            IpAddress::from_bytes(packet.substr(header_size - (2 - index) * address_size, address_size)),
            static_cast<uint16_t>(number_at(packet, header_size + 2 * index, 2))};
    };
    const bool is_tcp = protocol == IPPROTO_TCP;
    return sandbox::Flow{end(0), end(1), is_tcp ? number_at(packet, header_size + 4, 4) : 0, is_tcp};
}

} // namespace bulkhead::relay
