#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <locale>
#include <map>
#include <numeric>

namespace bulkhead {
namespace {

constexpr size_t max_edit_distance = 3;

// How many letters must be added, dropped, replaced or swapped with a neighbour.
size_t edit_distance(std::string_view typed, std::string_view word) {
    std::vector<size_t> row(word.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    std::vector<size_t> above = row;
    std::vector<size_t> two_above = row;
    for (size_t i = 1; i <= typed.size(); i++) {
        two_above.swap(above);
        above.swap(row);
        row[0] = i;
        for (size_t j = 1; j <= word.size(); j++) {
            const bool is_same =
                tolower(static_cast<unsigned char>(typed[i - 1])) == tolower(static_cast<unsigned char>(word[j - 1]));
            row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (is_same ? 0 : 1)});
            if (i > 1 && j > 1 && typed[i - 1] == word[j - 2] && typed[i - 2] == word[j - 1]) {
                row[j] = std::min(row[j], two_above[j - 2] + 1);
            }
        }
    }
    return row.back();
}

constexpr double max_amount = 1e12;

std::optional<uint64_t> scaled(std::string_view text, const std::map<std::string_view, double> &units) {
    text = trimmed(text);
    double number = -1;
    const char *rest = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed).ptr;
    const auto unit = units.find(trimmed({rest, text.end()}));
    const bool is_valid = unit != units.end() && number >= 0 && number * unit->second <= max_amount;
    return is_valid ? std::optional<uint64_t>(number * unit->second) : std::nullopt;
}

} // namespace

Result<std::chrono::seconds> parse_duration(std::string_view text) {
    const auto seconds = scaled(text, {{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}});
    if (!seconds) {
        return fail("{} is not a length of time like 90s, 15m, 1h, 30d or 2w", quote(text));
    }
    return std::chrono::seconds(*seconds);
}

Result<uint64_t> parse_size(std::string_view text) {
    constexpr double mebi = 1 << 20;
    const auto bytes = scaled(text, {{"MiB", mebi},
                                     {"Mi", mebi},
                                     {"M", mebi},
                                     {"MB", 1e6},
                                     {"GiB", 1024 * mebi},
                                     {"Gi", 1024 * mebi},
                                     {"G", 1024 * mebi},
                                     {"GB", 1e9}});
    if (!bytes || *bytes < 1'000'000) {
        return fail("{} is not a size from 1MB to 1000GB, like 256MiB", quote(text));
    }
    return *bytes;
}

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

std::string in_lower_case(std::string_view text) {
    std::string lower(text);
    std::ranges::transform(lower, lower.begin(),
                           [](char byte) { return byte >= 'A' && byte <= 'Z' ? byte + 32 : byte; });
    return lower;
}

std::string in_upper_case(std::string_view text) {
    std::string upper(text);
    std::ranges::transform(upper, upper.begin(),
                           [](char byte) { return byte >= 'a' && byte <= 'z' ? byte - 32 : byte; });
    return upper;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (size_t at = 0; (at = text.find(from)) != std::string_view::npos; text.remove_prefix(at + from.size())) {
        result.append(text.substr(0, at)).append(to);
    }
    return result.append(text);
}

std::vector<char *> argv_of(std::vector<std::string> &words) {
    std::vector<char *> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string &word) { return word.data(); });
    return pointers;
}

std::string joined(const std::vector<std::string> &pieces, std::string_view separator) {
    return fmt::format("{}", fmt::join(pieces, separator));
}

std::string spelling_hint(std::string_view typed, const std::vector<std::string> &known) {
    const size_t letters = typed.size() - std::min(typed.size(), typed.find_first_not_of('-'));
    size_t best_distance = std::min(max_edit_distance, letters / 3) + 1;
    std::string hint;
    for (const std::string &word : known) {
        if (std::max(typed.size(), word.size()) - std::min(typed.size(), word.size()) >= best_distance) {
            continue;
        }
        if (const size_t distance = edit_distance(typed, word); distance < best_distance) {
            best_distance = distance;
            hint = "; did you mean " + quote(word) + "?";
        }
    }
    return hint;
}

} // namespace bulkhead
