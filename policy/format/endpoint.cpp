#include "policy/format/endpoint.h"

#include "base/text.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

constexpr size_t max_glob_size = 1024;
constexpr size_t max_list_size = 1024; // of ports, ranges, parameters or their values

// Those after `allow_encoded_slash` are for credentials and protocols that only OpenShell has. They allow nothing.
const std::vector<std::string> &endpoint_keys() {
    static const std::vector<std::string> keys =
        split("host port ports allowed_ips protocol tls path enforcement access rules deny_rules allow_encoded_slash "
              "websocket_credential_rewrite request_body_credential_rewrite allow_uninspected_credentials "
              "credential_signing signing_service signing_region credential_binding persisted_queries "
              "graphql_persisted_queries graphql_max_body_bytes mcp json_rpc",
              ' ');
    return keys;
}

Result<std::vector<Field>> short_list(const Field &list) {
    std::vector<Field> items = TRY(list.items());
    if (items.size() > max_list_size) {
        return list.error(fmt::format("the limit is {} items", max_list_size));
    }
    return items;
}

Result<std::string> choice_or(const Field &field, const std::vector<std::string> &choices, const char *fallback) {
    return field.is_written() ? field.choice(choices) : fallback;
}

Result<std::string> parse_path_glob(const Field &field) {
    std::string glob = TRY(parse_glob(field));
    if (!starts_with_any(glob, {"/", "*"})) {
        return field.error(fmt::format("{} is not a request's path, which starts with /", quote(glob)));
    }
    return glob;
}

Result<RequestRule> parse_request_rule(const Field &field) {
    TRY(field.has_only({"method", "path", "query"}));
    RequestRule rule{.origin = field.origin()};
    rule.method = in_upper_case(trimmed(TRY(field["method"].text())));
    if (rule.method != "*" && rule.method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != std::string::npos) {
        return field["method"].error(fmt::format("{} is not one method; give each its own rule", quote(rule.method)));
    }
    rule.path = TRY(parse_path_glob(field["path"]));
    for (const auto &[name, value] : TRY(field["query"].pairs())) {
        const Field one = value["glob"].is_written() ? value["glob"] : value;
        for (const Field &glob : value["any"].is_written() ? TRY(short_list(value["any"])) : std::vector{one}) {
            rule.query[name].push_back(TRY(parse_glob(glob)));
        }
        if (!rule.query.contains(name) || rule.query.size() > max_list_size) {
            return value.error(fmt::format("expected up to {} parameters, each with a value", max_list_size));
        }
    }
    return rule;
}

Result<> parse_request_rules(const Field &item, Endpoint &endpoint) {
    if (item["access"].is_written() == item["rules"].is_written()) {
        return item.error("with protocol: rest, give either access or rules");
    }
    const std::string access = TRY(choice_or(item["access"], {"read-only", "read-write", "full"}, ""));
    const std::map<std::string, std::string> methods = {
        {"", ""}, {"read-only", "GET HEAD OPTIONS"}, {"read-write", "GET HEAD OPTIONS POST PUT PATCH"}, {"full", "*"}};
    for (std::string &method : split(methods.at(access), ' ')) {
        endpoint.allow.push_back({.method = std::move(method), .origin = item["access"].origin()});
    }
    for (const Field &rule : TRY(item["rules"].items())) {
        TRY(rule.has_only({"allow"}));
        endpoint.allow.push_back(TRY(parse_request_rule(rule["allow"])));
    }
    for (const Field &rule : TRY(item["deny_rules"].items())) {
        endpoint.deny.push_back(TRY(parse_request_rule(rule)));
    }
    endpoint.allows_encoded_slash = TRY(item["allow_encoded_slash"].flag(false));
    return {};
}

Result<> parse_place(const Field &item, Endpoint &endpoint) {
    for (const Field &field : TRY(short_list(item["allowed_ips"]))) {
        const std::string text = TRY(field.text());
        const auto range = IpRange::parse(trimmed(text));
        if (!range) {
            return field.error(fmt::format("{} is not an address or a range like 10.0.0.0/8", quote(text)));
        }
        endpoint.allowed_ips.push_back(*range);
    }
    if (item["host"].is_written() || endpoint.allowed_ips.empty()) {
        endpoint.host = TRY(parse_host(item["host"]));
    }
    if (const auto usable = check_reachable(endpoint.host); !usable) {
        return item["host"].error(usable.error().message);
    }
    const std::vector<Field> ports = TRY(short_list(item["ports"]));
    for (const Field &port : ports.empty() ? std::vector{item["port"]} : ports) { // as in OpenShell, `ports` wins
        endpoint.ports.push_back(TRY(parse_port(port)));
    }
    return {};
}

} // namespace

Result<std::string> parse_host(const Field &field) {
    auto host = normal_host(trimmed(TRY(field.text())), true);
    return host ? host : field.error(host.error().message);
}

Result<uint16_t> parse_port(const Field &field) {
    auto port = parse_port(TRY(field.text()));
    return port ? port : field.error(port.error().message);
}

// Taken literally, braces or a backslash would leave a deny rule that matches nothing.
Result<std::string> parse_glob(const Field &field) {
    std::string glob(trimmed(TRY(field.text())));
    std::string unvaried = glob; // without the names of variables, which `check` leaves in
    for (size_t at = 0; (at = unvaried.find("${")) != std::string::npos;) {
        unvaried.erase(at, unvaried.find('}', at) - at + 1);
    }
    if (glob.size() > max_glob_size || unvaried.find_first_of("{}\\") != std::string::npos) {
        return field.error(fmt::format("a glob has up to {} bytes, and no braces or backslash", max_glob_size));
    }
    return glob;
}

Result<> check_reachable(const std::string &host) {
    const auto address = IpAddress::parse(host);
    if (host == "localhost" || (address && is_machine_local(*address))) {
        return fail("no rule reaches {}; for a port of this machine, use --connect or `loopback`", host);
    }
    return {};
}

Result<Endpoint> parse_endpoint(const Field &item, std::vector<std::string> &warnings) {
    TRY(item.has_only(endpoint_keys()));
    Endpoint endpoint{.origin = item.origin()};
    TRY(parse_place(item, endpoint));
    const std::string protocol =
        TRY(choice_or(item["protocol"], {"rest", "tcp", "websocket", "graphql", "mcp", "json-rpc", "sql"}, ""));
    const bool skips_tls = TRY(choice_or(item["tls"], {"skip", "terminate", "passthrough"}, "")) == "skip";
    const bool is_enforced = TRY(choice_or(item["enforcement"], {"audit", "enforce"}, "audit")) == "enforce";
    if (item["credential_signing"] || item["credential_binding"]) {
        warnings.push_back(fmt::format("{}: bulkhead has no providers; see `credentials`", item.origin()));
    }
    if (protocol.empty() || protocol == "tcp") {
        if (item["deny_rules"].is_written()) {
            return item["deny_rules"].error("it needs protocol: rest");
        }
        if (item["access"].is_written() || item["rules"].is_written() || item["path"].is_written()) {
            warnings.push_back(fmt::format("{}: without protocol: rest, every request is allowed", item.origin()));
        }
        endpoint.protocol = skips_tls || protocol == "tcp" ? Protocol::opaque : Protocol::any;
        return endpoint;
    }
    endpoint.is_enforced = is_enforced;
    const bool is_readable = !skips_tls && protocol != "sql";
    endpoint.path = is_readable && item["path"].is_written() ? TRY(parse_path_glob(item["path"])) : "";
    if (protocol == "rest" && is_readable) {
        endpoint.protocol = Protocol::rest;
        TRY(parse_request_rules(item, endpoint));
        return endpoint;
    }
    endpoint.protocol = is_readable ? Protocol::other : Protocol::opaque;
    const std::string cause =
        protocol == "rest" ? "tls: skip hides its requests" : "bulkhead does not inspect " + protocol;
    if (is_enforced) {
        endpoint.closed_because = cause;
    } else {
        warnings.push_back(fmt::format("{}: {}, so nothing is audited", item.origin(), cause));
    }
    return endpoint;
}

} // namespace bulkhead::policy
