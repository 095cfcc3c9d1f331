#include "gateway/names_in_text.h"

#include "base/text.h"

#include <nlohmann/json.hpp>

#include <bit>

namespace bulkhead::gateway {
namespace {

constexpr std::string_view lead = "\xf4\x8f"; // of U+10FE80 to U+10FEFF, which then have 0xba or 0xbb

bool starts_with_stand_in(std::string_view text) {
    return text.size() >= 4 && text.starts_with(lead) && (text[2] & 0xfe) == 0xba && (text[3] & 0xc0) == 0x80;
}

// 0 if the text starts with none.
size_t size_of_character(std::string_view text) {
    const auto size = static_cast<size_t>(std::max(std::countl_one(static_cast<unsigned char>(text[0])), 1));
    const bool is_surrogate = text.starts_with('\xed') && text.size() > 1 && (text[1] & 0x20) != 0;
    return size <= text.size() && !is_surrogate && is_utf8(text.substr(0, size)) ? size : 0;
}

} // namespace

std::string escaped_name(std::string_view bytes) {
    std::string text;
    while (!bytes.empty()) {
        const auto byte = static_cast<unsigned char>(bytes[0]);
        size_t size = 1;
        if (byte >= 0x80) {
            size = starts_with_stand_in(bytes) ? 0 : size_of_character(bytes);
        }
        text += size != 0 ? std::string(bytes.substr(0, size))
                          : std::string(lead) + static_cast<char>(0xb8 | byte >> 6) + static_cast<char>(byte & 0xbf);
        bytes.remove_prefix(std::max<size_t>(size, 1));
    }
    return text;
}

std::string unescaped_name(std::string_view spelled) {
    std::string bytes;
    while (!spelled.empty()) {
        const bool stands_in = starts_with_stand_in(spelled);
        bytes += stands_in ? static_cast<char>(spelled[2] << 6 | (spelled[3] & 0x3f)) : spelled[0];
        spelled.remove_prefix(stands_in ? 4 : 1);
    }
    return bytes;
}

std::string json_text(const nlohmann::json &value) {
    return value.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

} // namespace bulkhead::gateway
