// A sandbox's network rules, and the decision on a connection. requests.h decides on what is sent through one.
#pragma once

#include "base/address.h"
#include "base/result.h"
#include "policy/decision/origin.h"

#include <map>
#include <span>
#include <vector>

namespace bulkhead::policy {

struct RequestRule {
    std::string method = "*", path = "**";
    std::map<std::string, std::vector<std::string>> query; // the globs of each parameter
    Origin origin;
};

enum class Protocol {
    any,    // the server's name is checked where the traffic is TLS or HTTP
    opaque, // nothing is read
    rest,   // TLS is ended, and each request is decided
    other,  // HTTP whose rules bulkhead cannot evaluate
};

struct Endpoint {
    std::string host;            // in lower case, and perhaps with wildcards. Empty: any within `allowed_ips`
    std::vector<uint16_t> ports; // empty: any
    std::vector<IpRange> allowed_ips;
    Origin origin;
    Protocol protocol = Protocol::any;
    std::string closed_because; // if not empty, it refuses what it covers, whatever other endpoints allow
    bool is_from_flag = false;  // so it allows every request, also beside an endpoint that has rules

    std::string path; // the requests that it covers. Empty: all
    bool is_enforced = false, allows_encoded_slash = false;
    std::vector<RequestRule> allow, deny;

    [[nodiscard]] bool covers_host(std::string_view name) const;
};

inline constexpr const char *any_program = "/**";
inline constexpr const char *any_host = "**"; // which only `learn` has

struct NetworkRule {
    std::vector<Endpoint> endpoints;
    std::vector<std::string> programs; // globs
};

struct Credential {
    std::string variable;
    std::vector<std::string> hosts;
    std::string header; // in lower case: one more that may carry it
    Origin origin;
    std::string url_variable;          // if that is set, its URL's host is allowed, and is one of `hosts`
    std::vector<uint16_t> plain_ports; // where the user's own URL says http://, and so it goes without TLS
    std::string value; // a token from the user's settings, which only downloads get. Empty: the variable's

    [[nodiscard]] std::string placeholder() const { return "bulkhead-placeholder-" + variable + "-0"; }
    [[nodiscard]] bool is_for(std::string_view host) const;
};

struct Network {
    bool is_restricted = false; // or else the sandbox shares the machine's network
    Origin origin;
    std::vector<NetworkRule> rules;
    std::vector<uint16_t> connect, listen; // ports of the machine's loopback
    std::vector<Credential> credentials;
    std::vector<std::string> authorities; // files of certificates that the user's settings trust

    [[nodiscard]] bool lists_host(std::string_view host) const;
    [[nodiscard]] bool ends_tls() const; // for some endpoint
};

struct Destination {
    std::string host; // a name in lower case, or an address
    uint16_t port = 0;

    // HOST, HOST:PORT or [ADDRESS]:PORT. With `takes_wildcards` the host may be an endpoint's.
    static Result<Destination> parse(std::string_view text, uint16_t default_port, bool takes_wildcards = false);
    [[nodiscard]] std::string text() const;
};

// In lower case and without a last dot, or an address in its usual spelling.
Result<std::string> normal_host(std::string_view text, bool takes_wildcards = false);
Result<uint16_t> parse_port(std::string_view text);

// docs/network.md describes each.
enum class NetworkReason {
    allowed,
    unlisted_host,
    unlisted_program,
    closed_endpoint,
    forbidden_address,
    not_tcp,
    wrong_host,
    unverified_server,
    forbidden_request,
    ambiguous_request,
};

const std::vector<std::string> &network_reason_names(); // in that order

struct NetworkVerdict {
    NetworkReason reason = NetworkReason::allowed;
    std::string rule;
    std::string detail;      // for the workload's own error message
    bool is_enforced = true; // false under `enforcement: audit`

    [[nodiscard]] bool refuses() const { return reason != NetworkReason::allowed; }
    [[nodiscard]] const std::string &name() const { return network_reason_names().at(static_cast<size_t>(reason)); }
};

// The endpoints that hold for one connection. They point into the Network.
struct Route {
    Destination destination;
    NetworkVerdict verdict;
    std::vector<const Endpoint *> endpoints;
    std::vector<const Endpoint *> reachable; // those of them that allow the host's addresses

    [[nodiscard]] bool inspects_requests() const;
    [[nodiscard]] bool is_opaque() const;
    [[nodiscard]] bool needs_addresses() const; // an endpoint has allowed_ips
};

// The real paths of the connecting program and of its ancestors. It is asked only where a rule names programs.
using Programs = std::function<const std::vector<std::string> &()>;

Route decide_connection(const Network &network, const Destination &destination, const Programs &programs);

// Narrows the route to the endpoints that allow every one of the addresses, and refuses if there is none.
void check_addresses(Route &route, std::span<const IpAddress> addresses);

// Loopback, link-local, unspecified, multicast and the clouds' metadata, in any form. No rule reaches those.
bool is_machine_local(const IpAddress &address);
bool is_private(const IpAddress &address);

// The change that would allow it. `place` is HOST:PORT, perhaps with a request's path after it.
std::string network_remedy(std::string_view reason, std::string_view place, const std::string &rule);

} // namespace bulkhead::policy
