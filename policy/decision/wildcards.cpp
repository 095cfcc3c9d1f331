#include "policy/decision/wildcards.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

namespace bulkhead::policy {
namespace {

// A run of stars, a class in brackets, or one byte.
std::string_view first_item(std::string_view pattern) {
    if (pattern.front() == '*') {
        return pattern.substr(0, pattern.find_first_not_of('*'));
    }
    const size_t end = pattern.front() == '[' ? pattern.find(']', 2) : std::string_view::npos;
    return pattern.substr(0, end == std::string_view::npos ? 1 : end + 1);
}

bool item_takes(std::string_view item, char byte, char separator) {
    if (item == "?" || item.size() > 1) {
        return byte != separator && fnmatch(std::string(item).c_str(), std::array{byte, '\0'}.data(), 0) == 0;
    }
    return item.front() == byte;
}

} // namespace

// reached[n] says whether the items so far can take the first n bytes. So no pattern takes more than quadratic time.
bool matches_wildcards(std::string_view pattern, std::string_view text, char separator) {
    std::vector<uint8_t> reached(text.size() + 1);
    std::vector<uint8_t> next(reached.size());
    reached[0] = 1;
    for (size_t at = 0; at < pattern.size() && std::ranges::count(reached, 1) != 0; reached.swap(next)) {
        const std::string_view item = first_item(pattern.substr(at));
        const bool is_stars = item.front() == '*';
        const bool takes_segments = is_stars && item.size() > 1 && at > 0 && pattern[at - 1] == separator &&
                                    pattern.substr(at + item.size()).starts_with(separator);
        at += item.size() + (takes_segments ? 1 : 0);
        next[0] = is_stars ? reached[0] : 0;
        bool is_past_start = false;
        for (size_t size = 1; size <= text.size(); size++) {
            const char byte = text[size - 1];
            is_past_start |= reached[size - 1] != 0;
            bool is_taken = reached[size - 1] != 0 && !is_stars && item_takes(item, byte, separator);
            if (takes_segments) {
                is_taken = is_past_start && byte == separator;
            } else if (is_stars) {
                is_taken = next[size - 1] != 0 && (item.size() > 1 || byte != separator);
            }
            next[size] = is_taken || (is_stars && reached[size] != 0) ? 1 : 0;
        }
    }
    return reached.back() != 0;
}

} // namespace bulkhead::policy
