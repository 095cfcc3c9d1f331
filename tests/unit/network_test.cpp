// The format of the network's rules and the decisions on them. tests/network has real connections.
#include "policy/decision/requests.h"
#include "policy/decision/wildcards.h"
#include "sandbox/relay/credentials.h"
#include "sandbox/relay/dialer.h"
#include "tests/unit/helpers.h"

#include <random>
#include <regex>

namespace bulkhead::policy {
namespace {

Result<SandboxPolicy> with_endpoints(const std::string &endpoints) {
    return sandbox_of("network_policies: {r: {binaries: [{path: '/**'}], endpoints: [" + endpoints + "]}}");
}

// The reason, with `?` after one that is only recorded.
std::string reason_for(const std::string &endpoints, const std::string &host, const std::string &address = "192.0.2.1",
                       const std::string &request = "") {
    const Network network = must(with_endpoints(endpoints)).network;
    const std::vector<std::string> none;
    Route route = decide_connection(network, {host, 443}, [&]() -> const auto & { return none; });
    const IpAddress resolved = IpAddress::parse(address).value();
    check_addresses(route, {&resolved, 1});
    const size_t space = request.find(' ');
    const NetworkVerdict verdict = request.empty() || route.verdict.refuses()
                                       ? route.verdict
                                       : decide_request(route, request.substr(0, space), request.substr(space + 1));
    return verdict.name() + (verdict.refuses() && !verdict.is_enforced ? "?" : "");
}

TEST(Network, NoRuleReachesTheMachineOrItsLink) {
    for (const char *address :
         {"127.0.0.1", "127.255.0.9", "0.0.0.0", "0.1.2.3", "169.254.169.254", "::", "::1", "fe80::1",
          "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "64:ff9b::7f00:1", "64:ff9b:1::7f00:1",
          "2002:7f00:1::", "::127.0.0.1", "fd00:ec2::254", "100.100.100.200", "224.0.0.1", "ff02::1"}) {
        EXPECT_EQ(reason_for("{host: a.org, port: 443}", "a.org", address), "forbidden_address") << address;
        EXPECT_EQ(reason_for("{host: a.org, port: 443, allowed_ips: [0.0.0.0/0, '::/0']}", "a.org", address),
                  "forbidden_address")
            << address;
        EXPECT_EQ(reason_for("{port: 443, allowed_ips: [0.0.0.0/0, '::/0']}", address, address), "unlisted_host")
            << address;
    }
    for (const char *address : {"10.0.0.1", "172.31.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "64:ff9b::a00:1"}) {
        EXPECT_EQ(reason_for("{host: x.a.org, port: 443}", "x.a.org", address), "") << address;
        EXPECT_EQ(reason_for("{host: '*.a.org', port: 443}", "x.a.org", address), "forbidden_address") << address;
    }
    EXPECT_EQ(reason_for("{host: '*.a.org', port: 443}", "x.a.org", "172.32.0.1"), "");
}

TEST(Network, AWildcardStaysInItsLabels) {
    for (const auto &[pattern, host, is_allowed] : {std::tuple{"*.a.org", "x.a.org", true},
                                                    {"*.a.org", "x.y.a.org", false},
                                                    {"*.a.org", "a.org", false},
                                                    {"**.a.org", "x.y.a.org", true},
                                                    {"**.a.org", "a.org", false},
                                                    {"**.a.org", "xa.org", false},
                                                    {"*-eu.a.org", "x-eu.a.org", true},
                                                    {"A.org.", "a.org", true},
                                                    {"a.org", "a.org.evil.org", false},
                                                    {"**.2.1", "192.0.2.1", false}}) {
        EXPECT_EQ(reason_for(fmt::format("{{host: '{}', ports: [80, 443]}}", pattern), host),
                  is_allowed ? "" : "unlisted_host")
            << pattern << " " << host;
    }
}

TEST(Network, GlobsAgreeWithRegularExpressions) {
    const std::vector<std::pair<std::string, std::string>> items = {
        {"a", "a"},    {"/", "/"},        {"b*", "b[^/]*"},     {"b**", "b.*"},
        {"?", "[^/]"}, {"[!a]", "[^a/]"}, {"a/**/", "a/(.*/)?"}};
    std::mt19937 random(32);
    size_t matches = 0;
    for (int round = 0; round < 150; round++) {
        std::string glob;
        std::string expression;
        for (size_t count = 1 + random() % 3; count > 0; count--) {
            const auto &item = items[random() % items.size()];
            glob += item.first;
            expression += item.second;
        }
        const std::regex model(expression);
        for (std::string text; text.size() < 8; text += "ab/"[random() % 3]) {
            EXPECT_EQ(matches_wildcards(glob, text, '/'), std::regex_match(text, model)) << glob << " " << text;
            matches += matches_wildcards(glob, text, '/') ? 1 : 0;
        }
    }
    EXPECT_GT(matches, 20);
}

TEST(Network, DecidesRequests) {
    const std::string rest = "{host: a.org, port: 443, protocol: rest, enforcement: enforce, ";
    const std::string ruled = rest + "rules: [{allow: {method: GET, path: '/pub/**'}}]}";
    const std::string denying =
        rest + "access: full, allow_encoded_slash: true, deny_rules: [{method: GET, path: '/r/*/key'}, "
               "{method: '*', path: '**', query: {force: 't*'}}]}";
    const std::string audited = "{host: a.org, port: 443, protocol: rest, path: '/beta/**', access: read-only}";
    const std::vector<std::array<std::string, 3>> cases = {
        {ruled, "HEAD /pub/a%20b", ""},
        {ruled, "GET /public", "forbidden_request"},
        {ruled, "GET /pub/../x", "ambiguous_request"},
        {ruled, "GET /pub/%2e%2E/x", "ambiguous_request"},
        {ruled, "GET /pub/..;/x", "ambiguous_request"},
        {ruled, "GET /pub/..%5cx", "ambiguous_request"},
        {ruled, "GET /pub/%252e%252e/x", "ambiguous_request"},
        {ruled, "GET /pub/a%2Fb", "ambiguous_request"},
        {ruled, "GET /pub/%c0%ae", "ambiguous_request"},
        {ruled, "GET /pub/%2", "ambiguous_request"},
        {rest + "access: read-only}", "GET /a//b;c", ""},
        {denying, "GET /r/a%2fb", ""},
        {denying, "HEAD /r/a/b/KEY/", "forbidden_request"},
        {denying, "GET /r/a%2fkey", "forbidden_request"},
        {denying, "GET //r/a/key", "ambiguous_request"},
        {denying, "PUT /?force=no&%66orce=true", "forbidden_request"},
        {denying, "PUT /?a=b;force=true", "ambiguous_request"},
        {denying + "," + rest + "access: full}", "GET /r/a/key", "forbidden_request"},
        {ruled + ",{host: a.org, port: 443}", "PUT /x", "forbidden_request"},
        {ruled + "," + audited, "PUT /beta/x", "forbidden_request?"},
        {ruled + "," + audited, "PUT /x", "forbidden_request"},
        {ruled + "," + audited, "GET /beta/../x", "ambiguous_request"},
        {audited, "GET /x", "forbidden_request"},
        {rest + "access: full, tls: skip}", "GET /", "closed_endpoint"}};
    for (const auto &[endpoints, request, reason] : cases) {
        EXPECT_EQ(reason_for(endpoints, "a.org", "192.0.2.1", request), reason) << endpoints << " " << request;
    }
}

TEST(Network, NamesWhatIsWrongWithAnEndpoint) {
    for (const auto &[endpoint, cause] : std::vector<std::pair<std::string, std::string>>{
             {"{host: a.org}", "port: a value is missing"},
             {"{host: 'a.org:443', port: 443}", "is not a host"},
             {"{host: 'a.**.b.org', port: 1}", "whole first label"},
             {"{host: 169.254.169.254, port: 80}", "no rule reaches"},
             {"{host: a.org, port: 1, allowed_ips: [10.0.0.0/33]}", "not an address or a range"},
             {"{host: a.org, port: 1, enforcment: enforce}", "did you mean enforcement?"},
             {"{host: a.org, port: 1, protocol: rest}", "either access or rules"},
             {"{host: a.org, port: 1, deny_rules: []}", "needs protocol: rest"},
             {"{host: a.org, port: 1, protocol: rest, access: full, deny_rules: [{method: 'PUT,POST', path: /}]}",
              "not one method"},
             {"{host: a.org, port: 1, protocol: rest, access: full, deny_rules: [{method: PUT, path: '/{a,b}'}]}",
              "no braces"},
             {"{host: a.org, port: 1, protocol: rest, access: full, deny_rules: [{method: PUT, path: admin}]}",
              "starts with /"}}) {
        const auto policy = with_endpoints(endpoint);
        EXPECT_THAT(policy ? "it loads" : policy.error().message, testing::HasSubstr(cause)) << endpoint;
    }
}

TEST(Network, ReadsNoProxyAsCurlDoes) {
    const auto lists = [](const char *host) {
        return relay::is_excepted("a.org, .b.org *.c.org,10.0.0.0/8,d.org:80", {host, 443});
    };
    EXPECT_TRUE(lists("a.org") && lists("x.a.org") && lists("b.org") && lists("x.c.org") && lists("10.9.9.9"));
    EXPECT_FALSE(lists("xa.org") || lists("d.org") || lists("11.0.0.1"));
    EXPECT_TRUE(relay::is_excepted("*", {"e.org", 1}));
}

TEST(Network, MasksACredentialAcrossPieces) {
    relay::Credentials credentials({{{.variable = "T"}, "0123456789"}});
    relay::Request request{"GET", "/", false, {{"Authorization", "bulkhead-placeholder-T-0"}}};
    credentials.fill_in(request);
    std::array<std::string, 2> pieces = {"a0123456789b012", "3456789c"};
    std::ranges::for_each(pieces, [&](std::string &piece) { credentials.mask(piece); });
    EXPECT_EQ(pieces[0] + pieces[1], "a**********b012*******c");
}

} // namespace
} // namespace bulkhead::policy
