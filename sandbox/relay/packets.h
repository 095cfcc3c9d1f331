// The packets that the sandbox's tap delivers.
#pragma once

#include "sandbox/network/connector.h"

namespace bulkhead::relay {

// None unless it is the start of a TCP or UDP packet, with no IP options.
std::optional<sandbox::Flow> parse_packet(std::string_view packet);

// A big-endian number. The bytes must be there.
uint32_t number_at(std::string_view bytes, size_t offset, size_t size);

} // namespace bulkhead::relay
