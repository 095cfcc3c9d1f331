#include "sandbox/relay/connection.h"

#include "base/text.h"
#include "policy/decision/requests.h"
#include "sandbox/relay/http.h"
#include "sandbox/relay/opening.h"

#include <algorithm>
#include <future>

namespace bulkhead::relay {
namespace {

using policy::NetworkReason;
using policy::NetworkVerdict;

constexpr auto local_timeout = std::chrono::seconds(10);

Result<> carry_http(Stream &client, Stream &server, HttpFilter &filter) {
    TRY(pump(client, server, filter));
    if (!filter.farewell.empty()) {
        client.end_with(filter.farewell);
    }
    return {};
}

class Connection {
  public:
    Connection(Context &context, const sandbox::Flow &flow)
        : context_(context), flow_(flow), hosts_(context.names.hosts_at(flow.destination.ip)) {}

    Result<> serve();
    [[nodiscard]] bool is_accepted() const { return is_accepted_; }

  private:
    const Program &program();
    policy::Route route_to(const std::string &host);
    void choose_route();
    [[nodiscard]] bool is_by_address() const { return IpAddress::parse(hosts_.front()).has_value(); }
    bool is_named_so(std::string_view given);
    Failure refuse(const NetworkVerdict &verdict, const Request &request = {});

    Result<> carry(Stream &client, Stream &server);
    Result<> shake_hands(Stream &client, Stream &server, const std::string &hello);
    Result<> carry_requests(Stream &client, Stream &server, const std::string &first, Credentials credentials);
    Result<> admit(Request &request);

    Context &context_;
    const sandbox::Flow flow_;
    const std::vector<std::string> hosts_; // what the flow's address may stand for
    std::optional<Program> program_;
    policy::Route route_;
    const Proxy *forwarder_ = nullptr;
    bool is_accepted_ = false, is_named_ = false;
};

// Looked for only when a rule or a denial needs it.
const Program &Connection::program() {
    return program_ ? *program_ : program_.emplace(context_.processes.program_of(flow_));
}

policy::Route Connection::route_to(const std::string &host) {
    return decide_connection(context_.network, {host, flow_.destination.port},
                             [&]() -> const std::vector<std::string> & { return program().paths; });
}

void Connection::choose_route() {
    route_ = route_to(hosts_.front());
    for (size_t index = 1; index < hosts_.size() && route_.verdict.refuses(); index++) {
        if (policy::Route other = route_to(hosts_[index]);
            other.verdict.reason != NetworkReason::unlisted_host || index == 1) {
            route_ = std::move(other);
        }
    }
}

// Whether the host in a ClientHello or a request is the one that was allowed. /etc/hosts may give an address several
// names, and the first bytes then say which is meant.
bool Connection::is_named_so(std::string_view given) {
    const std::string host = policy::normal_host(given).value_or("");
    if (!std::exchange(is_named_, true) && host != route_.destination.host && is_by_address() &&
        std::ranges::count(hosts_, host) != 0) {
        policy::Route other = route_to(host);
        check_addresses(other, {&flow_.destination.ip, 1});
        if (!other.verdict.refuses()) {
            route_ = std::move(other);
        }
    }
    return host == route_.destination.host || IpAddress::parse(route_.destination.host);
}

// A denial leaves out the query, which may hold a secret.
Failure Connection::refuse(const NetworkVerdict &verdict, const Request &request) {
    const std::string path = request.target.substr(0, request.target.starts_with('/') ? request.target.find('?') : 0);
    const std::string place = route_.destination.text() + path;
    context_.reporter.refuse(verdict, place, request.method, program());
    return fail("{}{}{} is refused ({}, at {}): {}", request.method, request.method.empty() ? "" : " ", quote(place),
                verdict.name(), verdict.rule, verdict.detail);
}

// The server is dialled first, so the program's connect(2) fails as it would outside.
Result<> Connection::serve() try {
    choose_route();
    if (!flow_.is_tcp) {
        return refuse({NetworkReason::not_tcp, context_.network.origin.text()});
    }
    auto upstream =
        route_.verdict.refuses()
            ? fail("it is refused")
            : context_.dialer.dial(route_, is_by_address() ? std::optional(flow_.destination.ip) : std::nullopt);
    if (route_.verdict.refuses()) {
        return refuse(route_.verdict);
    }
    auto [outer, forwarder] = TRY(std::move(upstream));
    forwarder_ = forwarder;
    os::Fd inner = TRY(context_.connector->accept(flow_));
    is_accepted_ = true;
    TRY(finish_connecting(inner, local_timeout));
    Stream client(std::move(inner));
    Stream server(std::move(outer));
    return carry(client, server);
} catch (const std::exception &error) { // no thread or no memory is left, which costs only this connection
    return fail("{}", error.what());
}

Result<> Connection::carry(Stream &client, Stream &server) {
    const auto ends_tls = [&] {
        return route_.inspects_requests() ||
               (!route_.is_opaque() && !context_.credentials.only_for(route_.destination.host).empty());
    };
    Opening opening(!route_.inspects_requests());
    if (!is_by_address()) {
        context_.reporter.note_use(route_.destination);
    }
    if (!route_.is_opaque() || forwarder_ != nullptr) {
        TRY(pump(client, server, opening));
        if (!opening.is_done) {
            context_.reporter.note_use(route_.destination);
            return {};
        }
    }
    if (opening.speech == Speech::http) {
        return carry_requests(client, server, opening.held, context_.credentials.without_tls(route_.destination));
    }
    if (opening.speech == Speech::tls && !is_named_so(opening.server_name)) {
        return refuse({NetworkReason::wrong_host, route_.verdict.rule});
    }
    // A web server could take for a request what does not look like one here.
    const bool is_web_port = flow_.destination.port == 80 || flow_.destination.port == 443;
    if (opening.speech == Speech::malformed || forwarder_ != nullptr ||
        (opening.speech == Speech::other && (route_.inspects_requests() || is_web_port))) {
        return refuse({NetworkReason::ambiguous_request, route_.verdict.rule});
    }
    context_.reporter.note_use(route_.destination);
    if (opening.speech == Speech::tls && ends_tls()) {
        // On a thread that ends, and so gives back the deep stack and the state that OpenSSL keeps for each.
        TRY(std::async(std::launch::async, [&] {
                return shake_hands(client, server, std::exchange(opening.held, {}));
            }).get());
        return carry_requests(client, server, "", context_.credentials.only_for(route_.destination.host));
    }
    Filter unchanged;
    unchanged.from_client(std::exchange(opening.held, {}));
    return pump(client, server, unchanged);
}

// The client's handshake goes on even if the server's has failed, so that it can be told why.
Result<> Connection::shake_hands(Stream &client, Stream &server, const std::string &hello) {
    const std::string &host = route_.destination.host;
    Result<> verified = server.start_tls(TRY(context_.tls->towards_server(host)));
    if (!verified && verified.error().code == EACCES) {
        std::ignore = refuse({NetworkReason::unverified_server, route_.verdict.rule});
    }
    TRY(client.start_tls(TRY(context_.tls->towards_client(host)), hello));
    if (!verified) {
        client.end_with(error_response(502, fmt::format("TLS to {} has failed: {}", host, verified.error().message)));
    }
    return verified;
}

Result<> Connection::carry_requests(Stream &client, Stream &server, const std::string &first, Credentials credentials) {
    HttpFilter filter({[&](Request &request) -> Result<> {
                           TRY(admit(request));
                           credentials.fill_in(request);
                           return {};
                       },
                       [&](const Request &request, const std::string &cause) {
                           std::ignore =
                               refuse({NetworkReason::ambiguous_request, route_.verdict.rule, cause}, request);
                       },
                       [&](std::string &piece) { credentials.mask(piece); }});
    filter.from_client(first);
    return carry_http(client, server, filter);
}

Result<> Connection::admit(Request &request) {
    if (request.values_of("host").empty()) {
        request.headers.emplace_back("Host", route_.destination.text());
    }
    const auto named = policy::Destination::parse(request.values_of("host").front(), flow_.destination.port);
    if (!named || named->port != flow_.destination.port || !is_named_so(named->host)) {
        return refuse({NetworkReason::wrong_host, route_.verdict.rule, "its Host names another server"}, request);
    }
    context_.reporter.note_use(route_.destination);
    std::vector<std::string> methods = {request.method}; // and those that a server may take in its place
    for (const char *header : method_headers) {
        std::ranges::transform(request.values_of(header), std::back_inserter(methods), in_upper_case);
    }
    for (const std::string &method : methods) {
        if (const NetworkVerdict verdict = decide_request(route_, method, request.target); verdict.refuses()) {
            if (Failure refusal = refuse(verdict, request); verdict.is_enforced) {
                return refusal;
            }
        }
    }
    if (forwarder_ != nullptr) {
        request.target =
            fmt::format("http://{}{}", route_.destination.text(), request.target == "*" ? "" : request.target);
        request.remove("proxy-authorization");
        if (!forwarder_->authorization.empty() && request.method != "TRACE") { // whose answer is the request
            request.headers.emplace_back("Proxy-Authorization", forwarder_->authorization);
        }
    }
    return {};
}

Result<os::Fd> connect_to_loopback(Context &context, int family, uint16_t port, bool is_inward) {
    os::Fd server = is_inward ? TRY(context.connector->new_socket(family))
                              : os::Fd(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (SocketAddress{loopback_address(family), port}.connect(server.get()) != 0 && errno != EINPROGRESS) {
        return fail_errno("cannot connect");
    }
    TRY(finish_connecting(server, local_timeout));
    return server;
}

Result<> carry_on_loopback(Stream &client, Stream &server, Credentials credentials) {
    if (Filter unchanged; credentials.empty()) {
        return pump(client, server, unchanged);
    }
    HttpFilter filter({[&](Request &request) -> Result<> {
                           credentials.fill_in(request);
                           return {};
                       },
                       [](const Request & /*request*/, const std::string & /*cause*/) {},
                       [&](std::string &piece) { credentials.mask(piece); }});
    return carry_http(client, server, filter);
}

} // namespace

void serve_flow(Context &context, const sandbox::Flow &flow) {
    Connection connection(context, flow);
    if (!connection.serve() && flow.is_tcp && !connection.is_accepted()) {
        context.connector->refuse(flow);
    }
}

// A server on `localhost` often listens in one family only.
void serve_loopback(Context &context, os::Fd accepted, bool is_inward) {
    const SocketAddress own = SocketAddress::of_socket(accepted.get());
    Stream client(std::move(accepted));
    for (const int family : {own.ip.family(), own.ip.is_v4() ? AF_INET6 : AF_INET}) {
        if (auto connected = connect_to_loopback(context, family, own.port, is_inward)) {
            context.reporter.note_use({"localhost", own.port});
            Stream server(std::move(*connected));
            static_cast<void>(carry_on_loopback(client, server,
                                                is_inward ? Credentials({})
                                                          : context.credentials.without_tls({"localhost", own.port})));
            return;
        }
    }
}

} // namespace bulkhead::relay
