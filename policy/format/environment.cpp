#include "policy/format/environment.h"

#include "base/text.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

constexpr size_t max_variables = 1024;
constexpr const char *not_a_name = "expected the name of one variable, such as GITHUB_TOKEN, and not its value";

} // namespace

bool is_variable_name(std::string_view text, bool takes_wildcards) {
    return !text.empty() && std::ranges::all_of(text, [&](unsigned char byte) {
        return isalnum(byte) != 0 || byte == '_' || (byte == '*' && takes_wildcards);
    });
}

Result<std::string> parse_variable_name(const Field &field, bool takes_wildcards) {
    const std::string name(trimmed(TRY(field.text())));
    return is_variable_name(name, takes_wildcards) ? Result<std::string>(name) : field.error(not_a_name);
}

Result<Environment> parse_environment(const Field &section) {
    TRY(section.has_only({"keep", "set"}));
    Environment environment{.is_filtered = section.is_written(), .origin = section.origin()};
    const std::vector<Field> kept = TRY(section["keep"].items());
    const auto pairs = TRY(section["set"].pairs());
    if (kept.size() + pairs.size() > max_variables) {
        return section.error(fmt::format("the limit is {} variables", max_variables));
    }
    for (const Field &item : kept) {
        std::string glob = TRY(parse_variable_name(item, true));
        environment.keep.push_back({std::move(glob), item.origin()});
    }
    for (const auto &[name, field] : pairs) {
        if (!is_variable_name(name)) {
            return field.error(not_a_name);
        }
        std::string value = field.is_empty_text() ? "" : TRY(field.text());
        environment.set[name] = {std::move(value), field.origin()};
    }
    return environment;
}

} // namespace bulkhead::policy
