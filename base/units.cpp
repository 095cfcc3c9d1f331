#include "base/units.h"

#include "base/text.h"

#include <charconv>
#include <map>
#include <optional>

namespace bulkhead {
namespace {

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

} // namespace bulkhead
