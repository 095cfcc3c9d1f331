#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <locale>

namespace bulkhead {

std::string quote(std::string_view text) {
    std::string escaped = fmt::format("{:?}", text);
    return !text.empty() && escaped.size() == text.size() + 2 ? std::string(text) : escaped;
}

std::string yaml_scalar(std::string_view text) {
    const auto is_plain = [](unsigned char byte) {
        return std::isalnum(byte) != 0 || std::string_view("/._-+").find(static_cast<char>(byte)) < 5;
    };
    if (text.starts_with('/') && std::ranges::all_of(text, is_plain)) {
        return std::string(text);
    }
    return fmt::format("{:?}", text); // YAML has the same escapes
}

std::string_view trimmed(std::string_view text) {
    for (size_t before = 0; before != text.size();) {
        before = text.size();
        for (const std::string_view space : {" ", "\t", "\r", "\n", "\u00a0"}) {
            text.remove_prefix(text.starts_with(space) ? space.size() : 0);
            text.remove_suffix(text.ends_with(space) ? space.size() : 0);
        }
    }
    return text;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool is_utf8(std::string_view text) {
    const auto &decoder = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
    const auto *begin = reinterpret_cast<const char8_t *>(text.data());
    std::mbstate_t state{};
    return static_cast<size_t>(decoder.length(state, begin, begin + text.size(), text.size())) == text.size();
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> pieces;
    while (!text.empty()) {
        const size_t end = std::min(text.find(separator), text.size());
        if (end > 0) {
            pieces.emplace_back(text.substr(0, end));
        }
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return pieces;
}

std::string joined(const std::vector<std::string> &pieces, std::string_view separator) {
    return fmt::format("{}", fmt::join(pieces, separator));
}

} // namespace bulkhead
