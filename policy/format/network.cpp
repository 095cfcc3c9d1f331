#include "policy/format/network.h"

#include "base/text.h"
#include "policy/format/endpoint.h"
#include "policy/format/environment.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

constexpr size_t max_network_items = 10'000; // endpoints, programs and rules on requests
constexpr size_t max_loopback_ports = 256;
constexpr size_t max_credentials = 64;

Result<std::string> parse_program(const Field &item) {
    TRY(item.has_only({"path", "harness"}));
    std::string glob = TRY(parse_glob(item["path"]));
    if (!starts_with_any(glob, {"/", "**"})) {
        return item.error(fmt::format("{} is not an absolute path; **/NAME matches a program anywhere", quote(glob)));
    }
    return glob == "**" ? any_program : glob;
}

Result<NetworkRule> parse_rule(const Field &field, size_t &items, std::vector<std::string> &warnings) {
    TRY(field.has_only({"name", "endpoints", "binaries"}));
    NetworkRule rule;
    const auto count = [&](size_t more) {
        return (items += more) <= max_network_items
                   ? Result<>()
                   : field.error(fmt::format("the limit is {} endpoints, binaries and rules", max_network_items));
    };
    for (const Field &item : TRY(field["endpoints"].items())) {
        const Endpoint &added = rule.endpoints.emplace_back(TRY(parse_endpoint(item, warnings)));
        TRY(count(1 + added.allow.size() + added.deny.size()));
    }
    for (const Field &item : TRY(field["binaries"].items())) {
        rule.programs.push_back(TRY(parse_program(item)));
        TRY(count(1));
    }
    if (rule.programs.empty() && !rule.endpoints.empty()) {
        warnings.push_back(fmt::format(
            R"({}: the rule has no binaries, so it allows nothing; `binaries: [{{path: "/**"}}]` is any program)",
            field.origin()));
    }
    return rule;
}

// A middleware would see each request first, and bulkhead runs none. So it fails, as its `on_error` says. What it
// excludes is closed with the rest.
Result<> apply_middleware(const Field &field, Network &network, std::vector<std::string> &warnings) {
    if (field["on_error"] && TRY(field["on_error"].choice({"fail_closed", "fail_open"})) == "fail_open") {
        warnings.push_back(fmt::format("{}: bulkhead runs no middleware, so this one fails open", field.origin()));
        return {};
    }
    NetworkRule closing{.programs = {any_program}};
    for (const Field &item : TRY(field["endpoints"]["include"].items())) {
        const std::string text = TRY(item.text());
        const auto host = normal_host(text, true);
        closing.endpoints.push_back({.host = host.value_or(any_host),
                                     .origin = item.origin(),
                                     .closed_because = "bulkhead runs no middleware, and this one fails closed",
                                     .is_enforced = true});
    }
    if (closing.endpoints.empty()) {
        return field.error("a middleware needs endpoints.include, with the hosts that it is for");
    }
    network.rules.push_back(std::move(closing));
    return {};
}

Result<std::vector<uint16_t>> parse_loopback_ports(const Field &list) {
    std::vector<uint16_t> ports;
    for (const Field &item : TRY(list.items())) {
        ports.push_back(TRY(parse_port(item)));
    }
    return ports;
}

Result<Credential> parse_credential(const Field &item) {
    TRY(item.has_only({"variable", "hosts", "header", "url_variable"}));
    Credential credential{.origin = item.origin()};
    credential.variable = TRY(parse_variable_name(item["variable"]));
    credential.url_variable = item["url_variable"].is_written() ? TRY(parse_variable_name(item["url_variable"])) : "";
    for (const Field &host : TRY(item["hosts"].items())) {
        credential.hosts.push_back(TRY(parse_host(host)));
    }
    if (credential.hosts.empty()) {
        return item.error("hosts is missing; name those that may get the real value");
    }
    credential.header = item["header"].is_written() ? in_lower_case(TRY(item["header"].text())) : "";
    return credential;
}

} // namespace

Result<Network> parse_network(const Field &root, std::vector<std::string> &warnings) {
    const Field section = root["network_policies"];
    Network network{.is_restricted = section.is_written(), .origin = section.origin()};
    size_t items = 0;
    for (const auto &[key, field] : TRY(section.pairs())) {
        network.rules.push_back(TRY(parse_rule(field, items, warnings)));
    }
    for (const auto &[key, field] : TRY(root["network_middlewares"].pairs())) {
        TRY(apply_middleware(field, network, warnings));
        network.is_restricted = true;
    }
    for (const NetworkRule &rule : network.rules) {
        for (const Endpoint &endpoint : rule.endpoints) {
            if (!endpoint.closed_because.empty()) {
                warnings.push_back(fmt::format("{}: {}{} is closed, since {}", endpoint.origin, endpoint.host,
                                               endpoint.path.empty() ? "" : quote(endpoint.path),
                                               endpoint.closed_because));
            }
        }
    }
    TRY(root["loopback"].has_only({"connect", "listen"}));
    network.connect = TRY(parse_loopback_ports(root["loopback"]["connect"]));
    network.listen = TRY(parse_loopback_ports(root["loopback"]["listen"]));
    for (const Field &item : TRY(root["credentials"].items())) {
        network.credentials.push_back(TRY(parse_credential(item)));
        if (network.credentials.size() > max_credentials) {
            return item.error(fmt::format("the limit is {} credentials", max_credentials));
        }
    }
    if (const auto checked = check_network(network); !checked) {
        return root["loopback"].error(checked.error().message);
    }
    return network;
}

Result<NetworkRule> rule_for_host(std::string_view text) {
    const std::string origin = "--allow-host " + quote(text.substr(0, 100));
    const auto destination = Destination::parse(text, 443, true);
    if (const auto usable = destination ? check_reachable(destination->host) : Failure(destination.error()); !usable) {
        return Failure(with_context(origin, usable.error()));
    }
    return NetworkRule{
        {{.host = destination->host, .ports = {destination->port}, .origin = origin, .is_from_flag = true}},
        {any_program}};
}

Result<> check_network(const Network &network) {
    if (std::max(network.connect.size(), network.listen.size()) > max_loopback_ports) {
        return fail("the limit is {} ports each way", max_loopback_ports);
    }
    if (const auto both = std::ranges::find_first_of(network.connect, network.listen); both != network.connect.end()) {
        return fail("port {} cannot lead both out of the sandbox and into it", *both);
    }
    return {};
}

} // namespace bulkhead::policy
