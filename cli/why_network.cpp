#include "cli/why_network.h"

#include "base/listeners.h"
#include "base/text.h"
#include "policy/decision/requests.h"

#include <fmt/ranges.h>

#include <filesystem>

namespace bulkhead::cli {
namespace {

policy::Explanation about_loopback(const policy::Network &network, const policy::Destination &destination) {
    if (std::ranges::count(network.connect, destination.port) != 0) {
        return {.path = destination.text(), .rules = {fmt::format("--connect {}, or `loopback`", destination.port)}};
    }
    return {.path = destination.text(),
            .allowed = false,
            .reason = "unlisted_host",
            .rules = {"the sandbox has a loopback of its own"},
            .remedy = fmt::format("add --connect {}, or list it under `loopback`", destination.port)};
}

Result<policy::NetworkVerdict> verdict_on(policy::Network network, const policy::Destination &destination,
                                          const NetworkQuestion &question) {
    std::error_code missing;
    const std::vector<std::string> paths = {
        question.program.empty() ? "" : std::filesystem::weakly_canonical(question.program, missing)};
    for (policy::NetworkRule &rule : network.rules) {
        if (question.program.empty() && !rule.programs.empty()) {
            rule.programs = {policy::any_program};
        }
    }
    policy::Route route = decide_connection(network, destination, [&]() -> const auto & { return paths; });
    if (const auto address = IpAddress::parse(destination.host)) {
        check_addresses(route, {&*address, 1});
    }
    const std::vector<std::string> words = split(question.request, ' ');
    if (!words.empty() && (words.size() != 2 || !words.back().starts_with('/'))) {
        return fail("--request takes a method and a path, like 'GET /index.html'");
    }
    if (route.verdict.refuses() || words.empty()) {
        route.verdict.detail +=
            !route.verdict.refuses() && route.inspects_requests() ? "it has rules on requests; see --request" : "";
        return route.verdict;
    }
    policy::NetworkVerdict verdict = decide_request(route, in_upper_case(words.front()), words.back());
    verdict.detail = verdict.refuses() ? verdict.detail : "";
    return verdict;
}

std::string manner_of(const policy::Endpoint &endpoint) {
    if (!endpoint.closed_because.empty()) {
        return "closed";
    }
    if (endpoint.protocol == policy::Protocol::rest) {
        return endpoint.is_enforced ? "requests by rule" : "requests audited";
    }
    return "connect";
}

} // namespace

bool names_host(std::string_view text) {
    const size_t colon = text.rfind(':');
    return colon != std::string_view::npos && text.find('/') == std::string_view::npos &&
           to_integer<unsigned>(trimmed(text.substr(colon + 1)));
}

Result<policy::Explanation> explain_connection(const sandbox::Plan &plan, const NetworkQuestion &question) {
    const policy::Network &network = plan.spec.policy.network;
    const policy::Destination destination = TRY(policy::Destination::parse(question.destination, 0));
    if (!plan.host.layers.network) {
        return policy::Explanation{
            .project = plan.host.project.name,
            .path = destination.text(),
            .rules = {network.is_restricted ? "none holds, for the gaps below" : "the network is open"}};
    }
    if (std::ranges::count(std::array{"localhost", "127.0.0.1", "::1"}, destination.host) != 0) {
        return about_loopback(network, destination);
    }
    const policy::NetworkVerdict verdict = TRY(verdict_on(network, destination, question));
    return policy::Explanation{.project = plan.host.project.name,
                               .path = destination.text(),
                               .allowed = !verdict.refuses(),
                               .enforced = verdict.is_enforced,
                               .reason = verdict.name(),
                               .rules = {verdict.rule + (verdict.detail.empty() ? "" : ": " + verdict.detail)},
                               .remedy = policy::network_remedy(verdict.name(), destination.text(), verdict.rule)};
}

Result<policy::Explanation> explain_addresses(const policy::Destination &destination, const ExplainAddress &explain) {
    Result<policy::Explanation> answer =
        fail("{} has no address here, and a project's rules know no names", destination.host);
    for (const IpAddress &address : addresses_of(destination.host)) {
        if (answer = explain({address, destination.port}); !answer || !answer->allowed) {
            break;
        }
    }
    return answer;
}

Result<policy::Explanation> explain_by_folder(const policy::Config &config, const std::string &project,
                                              const policy::Destination &destination) {
    const policy::Project &found = *TRY(config.find(project));
    return explain_addresses(destination, [&](const SocketAddress &to) -> Result<policy::Explanation> {
        return os::is_own_address(to.ip) ? policy::Explanation{.project = project,
                                                               .path = policy::address_text(to),
                                                               .rules = {"it is this node"}}
                                         : explain_address({project, found.mode}, found.network, to, false);
    });
}

std::vector<std::array<std::string, 3>> describe_network(const policy::ProjectNetwork &network) {
    std::vector<std::array<std::string, 3>> rows;
    rows.reserve(network.shares.size());
    for (const policy::PortShare &share : network.shares) {
        rows.push_back(
            {fmt::format("port {}", share.port), "shared with " + joined(share.with, ", "), share.origin.text()});
    }
    for (const policy::AllowedAddress &allowed : network.allow.value_or(std::vector<policy::AllowedAddress>())) {
        rows.push_back({allowed.text(), "connect", allowed.origin.text()});
    }
    if (network.allow) {
        rows.push_back({"other addresses", "deny", network.origin.text()});
    }
    return rows;
}

std::vector<std::array<std::string, 3>> describe_network(const policy::Network &network) {
    std::vector<std::array<std::string, 3>> rows;
    for (const policy::NetworkRule &rule : network.rules) {
        for (const policy::Endpoint &endpoint : rule.endpoints) {
            const std::string host = endpoint.host.empty() ? endpoint.allowed_ips.front().text() : endpoint.host;
            const std::string ports = endpoint.ports.empty() ? "*" : fmt::format("{}", fmt::join(endpoint.ports, ","));
            rows.push_back({fmt::format("{}:{}{}", host, ports, endpoint.path),
                            rule.programs.empty() ? "closed" : manner_of(endpoint), endpoint.origin.text()});
        }
    }
    for (const auto &[manner, ports] : {std::pair{"connect", &network.connect}, {"listen", &network.listen}}) {
        for (const uint16_t port : *ports) {
            rows.push_back({fmt::format("localhost:{}", port), manner, "loopback"});
        }
    }
    for (const policy::Credential &credential : network.credentials) {
        rows.push_back({joined(credential.hosts, ","), "gets " + credential.variable, credential.origin.text()});
    }
    return rows;
}

} // namespace bulkhead::cli
