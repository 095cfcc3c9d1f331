#include "policy/format/objects.h"

#include "base/text.h"

#include <algorithm>

namespace bulkhead::policy {

Result<std::string> normal_prefix(std::string_view prefix) {
    if (!prefix.starts_with(object_scheme) || prefix.size() == object_scheme.size() ||
        prefix[object_scheme.size()] == '/') {
        return fail("{} is not like s3://bucket/prefix/", inert(prefix));
    }
    return std::string(prefix) + (prefix.ends_with('/') ? "" : "/");
}

bool holds_object(const std::vector<std::string> &prefixes, std::string_view url) {
    std::string slashed(url);
    std::ranges::replace(slashed, '\\', '/');
    return std::ranges::none_of(split(slashed, '/'),
                                [](const std::string &name) { return name == "." || name == ".."; }) &&
           std::ranges::any_of(
               prefixes, [&](const std::string &prefix) { return url.starts_with(normal_prefix(prefix).value()); });
}

const Project *owner_of_object(const Config &config, std::string_view url) {
    const auto found = std::ranges::find_if(
        config.projects, [&](const auto &each) { return holds_object(each.second.object_prefixes, url); });
    return found == config.projects.end() ? nullptr : &found->second;
}

} // namespace bulkhead::policy
