#include "policy/decision/network.h"

#include "base/text.h"
#include "policy/decision/wildcards.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

constexpr size_t max_host_size = 253;
constexpr size_t max_label_size = 63;

bool is_in_ranges(const IpAddress &address, std::initializer_list<std::string_view> ranges) {
    return std::ranges::any_of(ranges,
                               [&](std::string_view range) { return IpRange::parse(range)->contains(address); });
}

// The IPv4 address to which NAT64, 6to4 or the old compatible form would lead, or else the address itself.
IpAddress without_tunnel(const IpAddress &address) {
    if (is_in_ranges(address, {"64:ff9b::/96", "64:ff9b:1::/48", "::/96", "::ffff:0:0:0/96"})) {
        return IpAddress::from_bytes(address.raw().substr(12));
    }
    return is_in_ranges(address, {"2002::/16"}) ? IpAddress::from_bytes(address.raw().substr(2, 4)) : address;
}

// A wildcard is for names. `*.0.0.1` would otherwise match an address.
bool host_matches(std::string_view pattern, std::string_view host) {
    return pattern == host || pattern == any_host ||
           (pattern.find('*') != std::string_view::npos && !IpAddress::parse(host) &&
            matches_wildcards(pattern, host, '.'));
}

bool allows_address(const Endpoint &endpoint, const IpAddress &address) {
    if (is_machine_local(address)) {
        return false;
    }
    if (!endpoint.allowed_ips.empty()) {
        return std::ranges::any_of(endpoint.allowed_ips, [&](const IpRange &range) { return range.contains(address); });
    }
    return !is_private(address) || endpoint.host == any_host || endpoint.host.find('*') == std::string::npos;
}

bool allows_programs(const NetworkRule &rule, const Programs &programs) {
    return std::ranges::count(rule.programs, any_program) != 0 ||
           std::ranges::any_of(rule.programs, [&](const std::string &glob) {
               return std::ranges::any_of(programs(), [&](const std::string &path) {
                   return glob == path || (glob.find('*') != std::string::npos && matches_wildcards(glob, path, '/'));
               });
           });
}

Result<> check_wildcards(const std::vector<std::string> &labels) {
    for (size_t index = 0; index < labels.size(); index++) {
        if (labels[index].find('*') != std::string::npos && index + 2 >= labels.size()) {
            return fail("a wildcard needs two plain labels after it, as in *.example.org");
        }
        if (labels[index].find("**") != std::string::npos && (index != 0 || labels[index] != "**")) {
            return fail("** can only be the whole first label");
        }
    }
    return {};
}

} // namespace

bool is_machine_local(const IpAddress &address) {
    return is_in_ranges(without_tunnel(address),
                        {"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "255.255.255.255",
                         "100.100.100.200", "168.63.129.16", "fe80::/10", "ff00::/8", "192.0.0.192", "fd00:ec2::/32",
                         "fd00:c1::a9fe:a9fe", "fd00:42::42", "fd20:ce::254"});
}

bool is_private(const IpAddress &address) {
    return is_in_ranges(without_tunnel(address),
                        {"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "192.0.0.0/24",
                         "198.18.0.0/15", "240.0.0.0/4", "fc00::/7", "fec0::/10"});
}

Result<std::string> normal_host(std::string_view text, bool takes_wildcards) {
    const bool has_brackets = text.starts_with('[') && text.ends_with(']');
    if (const auto address = IpAddress::parse(has_brackets ? text.substr(1, text.size() - 2) : text)) {
        return address->text();
    }
    std::string host = in_lower_case(text.substr(0, text.size() - (text.ends_with('.') ? 1 : 0)));
    const std::vector<std::string> labels = split(host, '.');
    const auto is_plain = [&](char byte) {
        return (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '-' || byte == '_' ||
               byte == '.' || (byte == '*' && takes_wildcards);
    };
    if (host.empty() || host.size() > max_host_size || joined(labels, ".") != host ||
        !std::ranges::all_of(host, is_plain) ||
        std::ranges::any_of(labels, [](const std::string &label) { return label.size() > max_label_size; })) {
        return fail("{} is not a host; write a name like api.example.org, in ASCII and with no scheme or path",
                    quote(text.substr(0, 100)));
    }
    TRY(check_wildcards(labels));
    return host;
}

Result<uint16_t> parse_port(std::string_view text) {
    const auto port = to_integer<uint16_t>(trimmed(text));
    return port.value_or(0) != 0 ? Result<uint16_t>(*port)
                                 : fail("{} is not a port from 1 to 65535", quote(text.substr(0, 100)));
}

Result<Destination> Destination::parse(std::string_view text, uint16_t default_port, bool takes_wildcards) {
    text = trimmed(text);
    const size_t colon = text.rfind(':');
    const bool has_port = colon != std::string_view::npos && text.find('/') == std::string_view::npos &&
                          (text.find(':') == colon || text.substr(0, colon).ends_with(']'));
    std::string host = TRY(normal_host(has_port ? text.substr(0, colon) : text, takes_wildcards));
    const uint16_t port = has_port ? TRY(parse_port(text.substr(colon + 1))) : default_port;
    return Destination{std::move(host), port};
}

std::string Destination::text() const {
    return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

const std::vector<std::string> &network_reason_names() {
    static const std::vector<std::string> names = {
        "",        "unlisted_host", "unlisted_program",  "closed_endpoint",   "forbidden_address",
        "not_tcp", "wrong_host",    "unverified_server", "forbidden_request", "ambiguous_request"};
    return names;
}

bool Endpoint::covers_host(std::string_view name) const {
    return host.empty() || host_matches(host, name);
}

bool Credential::is_for(std::string_view host) const {
    return std::ranges::any_of(hosts, [&](const std::string &pattern) { return host_matches(pattern, host); });
}

bool Network::lists_host(std::string_view host) const {
    return std::ranges::any_of(rules, [&](const NetworkRule &rule) {
        return std::ranges::any_of(rule.endpoints, [&](const Endpoint &each) { return each.covers_host(host); });
    });
}

bool Network::ends_tls() const {
    return !credentials.empty() || std::ranges::any_of(rules, [](const NetworkRule &rule) {
        return std::ranges::any_of(rule.endpoints,
                                   [](const Endpoint &each) { return each.protocol >= Protocol::rest; });
    });
}

bool Route::inspects_requests() const {
    return std::ranges::any_of(endpoints, [](const Endpoint *each) {
        return each->protocol == Protocol::rest || !each->closed_because.empty();
    });
}

bool Route::is_opaque() const {
    return !inspects_requests() &&
           std::ranges::any_of(reachable, [](const Endpoint *each) { return each->protocol == Protocol::opaque; });
}

bool Route::needs_addresses() const {
    return std::ranges::any_of(endpoints, [](const Endpoint *each) { return !each->allowed_ips.empty(); });
}

Route decide_connection(const Network &network, const Destination &destination, const Programs &programs) {
    Route route{destination, {NetworkReason::unlisted_host, network.origin.text()}};
    const auto address = IpAddress::parse(destination.host);
    for (const NetworkRule &rule : network.rules) {
        for (const Endpoint &endpoint : rule.endpoints) {
            if (!endpoint.covers_host(destination.host) ||
                (!endpoint.ports.empty() && std::ranges::count(endpoint.ports, destination.port) == 0) ||
                (endpoint.host.empty() && address && !allows_address(endpoint, *address))) {
                continue;
            }
            if (allows_programs(rule, programs)) {
                route.endpoints.push_back(&endpoint);
            } else {
                route.verdict = {NetworkReason::unlisted_program, endpoint.origin.text()};
            }
        }
    }
    std::ranges::copy_if(route.endpoints, std::back_inserter(route.reachable),
                         [](const Endpoint *each) { return each->closed_because.empty(); });
    const auto closed = std::ranges::find_if(route.endpoints, [&](const Endpoint *each) {
        return !each->closed_because.empty() && (each->path.empty() || route.reachable.empty());
    });
    if (closed != route.endpoints.end()) {
        route.verdict = {NetworkReason::closed_endpoint, (*closed)->origin.text(), (*closed)->closed_because};
    } else if (!route.reachable.empty()) {
        route.verdict = {NetworkReason::allowed, route.reachable.front()->origin.text()};
    }
    return route;
}

void check_addresses(Route &route, std::span<const IpAddress> addresses) {
    NetworkVerdict refusal = route.verdict;
    std::erase_if(route.reachable, [&](const Endpoint *endpoint) {
        const auto bad =
            std::ranges::find_if(addresses, [&](const IpAddress &each) { return !allows_address(*endpoint, each); });
        if (bad != addresses.end()) {
            refusal = {NetworkReason::forbidden_address, endpoint->origin.text(), "it leads to " + bad->text()};
        }
        return bad != addresses.end();
    });
    if (route.reachable.empty() && !route.verdict.refuses()) {
        route.verdict = refusal;
    }
}

std::string network_remedy(std::string_view reason, std::string_view place, const std::string &rule) {
    const std::vector<std::string> &names = network_reason_names();
    const std::string destination = quote(place.substr(0, place.find('/')));
    switch (static_cast<NetworkReason>(std::ranges::find(names, reason) - names.begin())) {
    case NetworkReason::unlisted_host:
        if (const auto address = IpAddress::parse(Destination::parse(place, 0).value_or(Destination()).host);
            address && is_machine_local(*address)) {
            return "no rule reaches that address";
        }
        return fmt::format("add --allow-host {}, or list it under network_policies", destination);
    case NetworkReason::unlisted_program:
        return fmt::format("list the program under the binaries of {}", rule);
    case NetworkReason::closed_endpoint:
        return fmt::format("bulkhead cannot enforce {}; give it protocol: rest, or none", rule);
    case NetworkReason::forbidden_address:
        return fmt::format("list a private range under the allowed_ips of {}; for loopback, use --connect", rule);
    case NetworkReason::not_tcp:
        return "only TCP leaves a sandbox; have the program use it";
    case NetworkReason::wrong_host:
        return fmt::format("have the program name the host that it connects to, or give {} protocol: tcp", rule);
    case NetworkReason::unverified_server:
        return "name the server's authority in SSL_CERT_FILE, outside the sandbox";
    case NetworkReason::forbidden_request:
        return fmt::format("change the rule at {}", rule);
    case NetworkReason::ambiguous_request:
        return "have the program send plain HTTP/1.1";
    default:
        return "";
    }
}

} // namespace bulkhead::policy
