// Text from users: made safe to show, taken apart, and read as lengths of time and sizes.
#pragma once

#include "base/result.h"
#include <charconv>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead {

Result<std::chrono::seconds> parse_duration(std::string_view text); // 90s, 15m, 1.5h, 30d, 2w
Result<uint64_t> parse_size(std::string_view text);                 // 256MiB, 1 GB

// The text itself if it is plain, else in quotes with control characters and bad bytes escaped.
std::string quote(std::string_view text);

// UTF-8 text as a YAML scalar, which is safe in a bracketed list too.
std::string yaml_scalar(std::string_view text);

std::string_view trimmed(std::string_view text);
bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes);
std::string in_lower_case(std::string_view text); // of ASCII
std::string in_upper_case(std::string_view text);
std::string replaced(std::string_view text, std::string_view from, std::string_view to); // each time
bool is_utf8(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator); // drops empty pieces
std::string joined(const std::vector<std::string> &pieces, std::string_view separator);
std::vector<char *> argv_of(std::vector<std::string> &words); // ends with a null pointer

// None unless the whole text is a number that fits.
template <typename T> std::optional<T> to_integer(std::string_view text, int base = 10) {
    T value = 0;
    const auto parsed = std::from_chars(text.begin(), text.end(), value, base);
    return parsed.ec == std::errc() && parsed.ptr == text.end() ? std::optional(value) : std::nullopt;
}

// The end of a message, like "; did you mean read_only?". Empty if no known word is near enough to guess.
std::string spelling_hint(std::string_view typed, const std::vector<std::string> &known);

} // namespace bulkhead
