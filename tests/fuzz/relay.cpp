// All that the relay reads from a workload or a server.
#include "base/text.h"
#include "policy/decision/requests.h"
#include "sandbox/relay/credentials.h"
#include "sandbox/relay/dialer.h"
#include "sandbox/relay/http.h"
#include "sandbox/relay/names.h"
#include "sandbox/relay/opening.h"
#include "sandbox/relay/packets.h"
#include "tests/fuzz/targets.h"

namespace bulkhead::fuzz {
namespace {

struct Passed {
    std::vector<std::string> admitted;
    std::string to_server;
    bool is_ambiguous = false;
};

Passed pass_requests(std::string_view requests, std::string_view responses, size_t piece) {
    static const policy::Endpoint endpoint{
        .protocol = policy::Protocol::rest,
        .is_enforced = true,
        .allow = {{.method = "GET"}, {.method = "POST", .path = "/**/a*", .query = {{"q", {"[0-9]"}}}}},
        .deny = {{.path = "/secret"}}};
    const policy::Route route{.endpoints = {&endpoint}, .reachable = {&endpoint}};
    relay::Credentials credentials({{{.variable = "T"}, "the real value"}});
    Passed passed;
    relay::HttpFilter filter({[&](relay::Request &request) -> Result<> {
                                  if (decide_request(route, request.method, request.target).refuses()) {
                                      return fail("refused");
                                  }
                                  require(!in_lower_case(request.target).starts_with("/secret?"));
                                  passed.admitted.push_back(request.method + ' ' + request.target);
                                  credentials.fill_in(request);
                                  return {};
                              },
                              [&](const relay::Request &, const std::string &) { passed.is_ambiguous = true; },
                              [&](std::string &bytes) { credentials.mask(bytes); }});
    for (size_t at = 0; at < requests.size() && !filter.is_done; at += piece) {
        filter.from_client(requests.substr(at, piece));
    }
    for (size_t at = 0; at < responses.size() && !filter.is_done; at += piece) {
        filter.from_server(responses.substr(at, piece));
    }
    passed.to_server = filter.to_server;
    return passed;
}

} // namespace

// Requests, and after a byte of 1 the responses.
void try_http(const std::string &input) {
    const std::string_view requests = std::string_view(input).substr(0, input.find('\1'));
    const std::string_view responses = std::string_view(input).substr(std::min(requests.size() + 1, input.size()));
    pass_requests(requests, responses, 1 + input.size() % 7);
    // What is sent on holds the admitted requests and no other, however the bytes arrive.
    const Passed whole = pass_requests(requests, "", input.size() + 1);
    const Passed again = pass_requests(whole.to_server, "", 1 + input.size() % 5);
    require(again.admitted == whole.admitted && !again.is_ambiguous);
}

void try_opening(const std::string &input) {
    relay::Opening opening(true);
    for (size_t at = 0; at < input.size() && !opening.is_done; at += 97) {
        opening.from_client(std::string_view(input).substr(at, 97));
    }
    require(opening.to_server.empty() && input.starts_with(opening.held));
    require(opening.server_name.empty() || opening.speech == relay::Speech::tls);
}

// A packet, a DNS query, and the texts that name hosts.
void try_packets(const std::string &input) {
    const policy::Network network{.rules = {{{{.host = "*.example.org"}}}}};
    relay::Names names(network);
    const std::string reply = names.answer(input);
    require(reply.empty() || (reply.starts_with(input.substr(0, 2)) && names.answer(reply).empty()));
    if (const auto flow = relay::parse_packet(input)) {
        require(IpAddress::parse(flow->destination.ip.text()) == flow->destination.ip);
    }
    if (const auto destination = policy::Destination::parse(input, 1)) {
        require(policy::Destination::parse(destination->text(), 2)->text() == destination->text());
    }
    static_cast<void>(relay::Proxy::parse(input));
    relay::is_excepted(input, {"a.example.org", 443});
}

} // namespace bulkhead::fuzz
