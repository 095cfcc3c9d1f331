#include "policy/decision/requests.h"

#include "base/text.h"
#include "policy/decision/wildcards.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

struct Target {
    std::string path; // decoded, but for %2F
    std::multimap<std::string, std::string> query;
    bool has_encoded_slash = false;
    std::string path_flaw, query_flaw; // why servers differ on it
};

std::string flaw_of_path(std::string_view written, std::string_view path) {
    if (!path.starts_with('/') || !is_utf8(path) || std::ranges::any_of(path, [](unsigned char byte) {
            return byte < ' ' || byte == 0x7f || byte == '\\' || byte == ';' || byte == '?' || byte == '#';
        })) {
        return "its path has a character that servers read differently";
    }
    const std::string plain = replaced(path, "%2F", "/");
    const auto is_dots = [](const std::string &name) { return name.find_first_not_of(". ") == std::string::npos; };
    if (plain.find("//") != std::string::npos || std::ranges::any_of(split(plain, '/'), is_dots)) {
        return "its path has an empty segment, or one of dots";
    }
    const std::string lower = in_lower_case(written);
    const bool is_encoded_twice =
        std::ranges::any_of(std::array{"%252e", "%252f", "%255c", "%2525"},
                            [&](const char *text) { return lower.find(text) != std::string::npos; });
    return is_encoded_twice ? "its path is encoded twice" : "";
}

Target read_target(std::string_view text) {
    const std::string_view written = text.substr(0, text.find('?'));
    const std::string_view query = text.substr(std::min(written.size() + 1, text.size()));
    const auto path = percent_decoded(written, UrlPart::path);
    Target target{path.value_or(std::string(written))};
    target.has_encoded_slash = in_lower_case(written).find("%2f") != std::string::npos;
    target.path_flaw = path ? flaw_of_path(written, *path) : "its path has a bad escape";
    for (const std::string &pair : split(query, '&')) {
        const size_t sign = std::min(pair.find('='), pair.size());
        const auto name = percent_decoded(pair.substr(0, sign), UrlPart::query);
        const auto value = percent_decoded(pair.substr(std::min(sign + 1, pair.size())), UrlPart::query);
        if (name && value && pair.find_first_of(";#") == std::string::npos) {
            target.query.emplace(*name, *value);
        } else {
            target.query_flaw = "its query has a semicolon or a bad escape";
        }
    }
    return target;
}

bool takes_method(const RequestRule &rule, std::string_view method) {
    return rule.method == "*" || rule.method == method || (rule.method == "GET" && method == "HEAD");
}

// To allow, each value of a parameter must match. To deny, one is enough.
bool takes_query(const RequestRule &rule, const Target &target, bool denies) {
    return std::ranges::all_of(rule.query, [&](const auto &parameter) {
        const auto [first, last] = target.query.equal_range(parameter.first);
        const auto matches = [&](const auto &given) {
            return std::ranges::any_of(
                parameter.second, [&](const std::string &glob) { return matches_wildcards(glob, given.second, 0); });
        };
        return denies ? std::any_of(first, last, matches) : first != last && std::all_of(first, last, matches);
    });
}

// What refuses is read widely: `*` crosses a slash, and case, a last slash and an encoded one make no difference.
bool may_mean(std::string_view pattern, const Target &target) {
    const std::string glob = in_lower_case(pattern);
    const std::string path = in_lower_case(percent_decoded(target.path, UrlPart::other).value_or(target.path));
    const std::string other = path.ends_with('/') ? path.substr(0, path.size() - 1) : path + '/';
    return std::ranges::any_of(std::array{path, other, in_lower_case(target.path)}, [&](const std::string &text) {
        return matches_wildcards(glob, text, 0) || matches_wildcards(glob, text, '/');
    });
}

bool is_every_path(std::string_view pattern) {
    return pattern.empty() || pattern == "**" || pattern == "/**";
}

bool takes_path(std::string_view pattern, const Target &target) {
    return is_every_path(pattern) || matches_wildcards(pattern, target.path, '/');
}

// Empty where the endpoint's verdict does not depend on the part that is in doubt.
std::string doubt_for(const Endpoint &endpoint, const Target &target) {
    const auto has_rule = [&](const auto &test) {
        return std::ranges::any_of(endpoint.allow, test) || std::ranges::any_of(endpoint.deny, test);
    };
    if (target.has_encoded_slash && !endpoint.allows_encoded_slash && endpoint.protocol == Protocol::rest &&
        takes_path(endpoint.path, target)) {
        return "its path has %2F, and the endpoint lacks allow_encoded_slash";
    }
    if (!target.path_flaw.empty() && (!is_every_path(endpoint.path) ||
                                      has_rule([](const RequestRule &rule) { return !is_every_path(rule.path); }))) {
        return target.path_flaw;
    }
    return has_rule([](const RequestRule &rule) { return !rule.query.empty(); }) ? target.query_flaw : "";
}

// An enforced refusal comes before one that is only recorded.
NetworkVerdict first_objection(const Route &route, std::string_view method, const Target &target) {
    NetworkVerdict found;
    for (const Endpoint *endpoint : route.endpoints) {
        const auto object = [&](NetworkReason reason, const Origin &origin, std::string detail) {
            if (!found.refuses() || (!found.is_enforced && endpoint->is_enforced)) {
                found = {reason, origin.text(), std::move(detail), endpoint->is_enforced};
            }
        };
        if (std::string doubt = doubt_for(*endpoint, target); !doubt.empty()) {
            object(NetworkReason::ambiguous_request, endpoint->origin, std::move(doubt));
        }
        if (!is_every_path(endpoint->path) && !may_mean(endpoint->path, target)) {
            continue;
        }
        if (!endpoint->closed_because.empty()) {
            object(NetworkReason::closed_endpoint, endpoint->origin, endpoint->closed_because);
        }
        for (const RequestRule &rule : endpoint->deny) {
            if (takes_method(rule, method) && (is_every_path(rule.path) || may_mean(rule.path, target)) &&
                takes_query(rule, target, true)) {
                object(NetworkReason::forbidden_request, rule.origin, "a deny rule matches it");
            }
        }
    }
    return found;
}

NetworkVerdict by_allow_rules(const Route &route, std::string_view method, const Target &target) {
    const Endpoint *nearest = nullptr; // the one with the longest path says whether the refusal is enforced
    for (const Endpoint *endpoint : route.reachable) {
        if (endpoint->is_from_flag) {
            return {NetworkReason::allowed, endpoint->origin.text()};
        }
        if (endpoint->protocol < Protocol::rest || !takes_path(endpoint->path, target)) {
            continue;
        }
        for (const RequestRule &rule : endpoint->allow) {
            if (takes_method(rule, method) && takes_path(rule.path, target) && takes_query(rule, target, false)) {
                return {NetworkReason::allowed, rule.origin.text()};
            }
        }
        if (nearest == nullptr || std::pair(endpoint->path.size(), endpoint->is_enforced) >
                                      std::pair(nearest->path.size(), nearest->is_enforced)) {
            nearest = endpoint;
        }
    }
    if (nearest == nullptr) {
        return {NetworkReason::forbidden_request, route.verdict.rule, "no endpoint covers its path"};
    }
    return {nearest->protocol == Protocol::other ? NetworkReason::allowed : NetworkReason::forbidden_request,
            nearest->origin.text(), "no rule allows it", nearest->is_enforced};
}

} // namespace

std::optional<std::string> percent_decoded(std::string_view text, UrlPart part) {
    std::string plain;
    for (size_t at = 0; at < text.size(); at++) {
        if (text[at] != '%') {
            plain += text[at] == '+' && part == UrlPart::query ? ' ' : text[at];
            continue;
        }
        const auto byte = to_integer<uint8_t>(text.substr(at + 1, 2), 16);
        if (!byte || at + 2 >= text.size()) {
            return std::nullopt;
        }
        plain += *byte == '/' && part == UrlPart::path ? "%2F" : std::string(1, static_cast<char>(*byte));
        at += 2;
    }
    return plain;
}

NetworkVerdict decide_request(const Route &route, std::string_view method, std::string_view target) {
    if (!route.inspects_requests()) {
        return route.verdict;
    }
    const Target read = read_target(target);
    NetworkVerdict objection = first_objection(route, method, read);
    NetworkVerdict allowance = by_allow_rules(route, method, read);
    const bool is_enforced_anyway = allowance.refuses() && allowance.is_enforced;
    return objection.refuses() && (objection.is_enforced || !is_enforced_anyway) ? objection : allowance;
}

} // namespace bulkhead::policy
