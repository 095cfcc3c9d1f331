#include "sandbox/relay/dialer.h"

#include "base/text.h"
#include "policy/decision/requests.h"
#include "sandbox/relay/credentials.h"
#include "sandbox/relay/stream.h"

#include <netdb.h>
#include <poll.h>

#include <future>

namespace bulkhead::relay {
namespace {

using Addresses = std::vector<IpAddress>;

constexpr auto connect_timeout = std::chrono::seconds(60);
constexpr auto attempt_delay = std::chrono::milliseconds(250); // RFC 8305
constexpr uint16_t http_port = 80;
constexpr uint16_t https_port = 443;

// The two families take turns, so that a broken one costs one delay.
Addresses look_up(const std::string &host) {
    const addrinfo wanted{.ai_socktype = SOCK_STREAM};
    addrinfo *found = nullptr;
    const Owned<addrinfo> list(getaddrinfo(host.c_str(), nullptr, &wanted, &found) == 0 ? found : nullptr,
                               freeaddrinfo);
    std::multimap<size_t, IpAddress> by_turn;
    std::map<int, size_t> turns;
    for (const addrinfo *each = list.get(); each != nullptr; each = each->ai_next) {
        by_turn.emplace(turns[each->ai_family]++, SocketAddress::from(*each->ai_addr).ip);
    }
    Addresses addresses;
    std::ranges::transform(by_turn, std::back_inserter(addresses), [](const auto &each) { return each.second; });
    return addresses;
}

// Behind a proxy, the machine's own name server may not answer for outside names at all.
Addresses look_up_briefly(const std::string &host) {
    std::packaged_task<Addresses()> task([host] { return look_up(host); });
    std::future<Addresses> result = task.get_future();
    std::thread(std::move(task)).detach();
    return result.wait_for(std::chrono::seconds(1)) == std::future_status::ready ? result.get() : Addresses();
}

int socket_error(const os::Fd &socket) {
    int code = 0;
    socklen_t size = sizeof(code);
    return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &code, &size) == 0 ? code : errno;
}

Result<os::Fd> connect_to_any(const Addresses &addresses, uint16_t port) {
    const auto deadline = Clock::now() + connect_timeout;
    std::vector<os::Fd> attempts;
    for (auto next = addresses.begin(); (next != addresses.end() || !attempts.empty()) && Clock::now() < deadline;) {
        if (next != addresses.end()) {
            os::Fd attempt(socket(next->family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
            if (SocketAddress{*next++, port}.connect(attempt.get()) != 0 && errno != EINPROGRESS) {
                continue;
            }
            attempts.push_back(std::move(attempt));
        }
        std::vector<pollfd> waits;
        std::ranges::transform(attempts, std::back_inserter(waits),
                               [](const os::Fd &fd) { return pollfd{fd.get(), POLLOUT}; });
        poll(waits.data(), waits.size(), attempt_delay.count());
        for (size_t index = waits.size(); index-- > 0;) {
            if (waits[index].revents != 0 && socket_error(attempts[index]) == 0) {
                return std::move(attempts[index]);
            }
            if (waits[index].revents != 0) {
                attempts.erase(attempts.begin() + index);
            }
        }
    }
    return fail("no address answers");
}

// The answer is read by the byte, since the server's own first bytes may follow it.
Result<os::Fd> tunnel_through(const Proxy &proxy, const policy::Destination &destination) {
    constexpr size_t max_answer_size = 16 << 10;
    os::Fd socket = TRY(connect_to_any(look_up(proxy.place.host), proxy.place.port));
    Request request{"CONNECT", destination.text(), false, {{"Host", destination.text()}}};
    if (!proxy.authorization.empty()) {
        request.headers.emplace_back("Proxy-Authorization", proxy.authorization);
    }
    TRY(os::write_all(socket.get(), request.text()));
    const auto deadline = Clock::now() + connect_timeout;
    std::string answer;
    for (char byte = 0; !answer.ends_with("\r\n\r\n"); answer += byte) {
        if (answer.size() > max_answer_size || !wait_until(socket.get(), POLLIN, deadline) ||
            read(socket.get(), &byte, 1) != 1) {
            return fail("the proxy does not answer");
        }
    }
    return starts_with_any(answer, {"HTTP/1.1 2", "HTTP/1.0 2"}) ? Result<os::Fd>(std::move(socket))
                                                                 : fail("the proxy refuses");
}

std::string variable_in_any_case(const char *name) {
    for (const std::string &spelling : {in_lower_case(name), std::string(name)}) {
        if (const char *value = getenv(spelling.c_str()); value != nullptr && !trimmed(value).empty()) {
            return std::string(trimmed(value));
        }
    }
    return "";
}

Result<std::optional<Proxy>> proxy_named_by(const char *variable) {
    const char *name = variable_in_any_case(variable).empty() ? "ALL_PROXY" : variable;
    const std::string url = variable_in_any_case(name);
    if (url.empty()) {
        return std::optional<Proxy>();
    }
    const auto proxy = Proxy::parse(url);
    return proxy ? Result<std::optional<Proxy>>(*proxy) : Failure(with_context(name, proxy.error()));
}

} // namespace

// No message repeats the URL, which may hold a password.
Result<Proxy> Proxy::parse(std::string_view url) {
    constexpr std::string_view scheme = "http://";
    url.remove_prefix(in_lower_case(url).starts_with(scheme) ? scheme.size() : 0);
    const size_t sign = url.rfind('@');
    const std::string user(url.substr(0, sign));
    const std::string_view authority = url.substr(sign + 1);
    const auto place = policy::Destination::parse(authority.substr(0, authority.find('/')), http_port);
    if (!place || url.find("://") != std::string_view::npos) {
        return fail("the relay takes only a proxy like http://[USER:PASSWORD@]HOST:PORT");
    }
    return Proxy{*place, sign == std::string_view::npos
                             ? ""
                             : "Basic " + to_base64(percent_decoded(user, policy::UrlPart::other).value_or(user))};
}

bool is_excepted(std::string_view exceptions, const policy::Destination &destination) {
    const auto address = IpAddress::parse(destination.host);
    return std::ranges::any_of(split(replaced(exceptions, " ", ","), ','), [&](std::string_view item) {
        if (const auto range = IpRange::parse(item); range || item == "*") {
            return !range || (address && range->contains(*address));
        }
        const auto listed = policy::Destination::parse(item.substr(std::min(item.find_first_not_of("*."), item.size())),
                                                       destination.port);
        return listed && listed->port == destination.port && ("." + destination.host).ends_with("." + listed->host);
    });
}

Result<Dialer> Dialer::from_environment() {
    Dialer dialer;
    dialer.secure_ = TRY(proxy_named_by("HTTPS_PROXY"));
    dialer.plain_ = TRY(proxy_named_by("HTTP_PROXY"));
    dialer.exceptions_ = variable_in_any_case("NO_PROXY");
    return dialer;
}

Result<Upstream> Dialer::dial(policy::Route &route, const std::optional<IpAddress> &address) const {
    const auto &[host, port] = route.destination;
    const std::optional<Proxy> &proxy = port == http_port ? plain_ : secure_;
    const bool is_proxied = proxy && !is_excepted(exceptions_, route.destination);
    const bool is_by_name = is_proxied && !route.needs_addresses();
    const Addresses addresses = address ? Addresses{*address} : (is_by_name ? look_up_briefly : look_up)(host);
    check_addresses(route, addresses);
    if (route.verdict.refuses() || (addresses.empty() && !is_by_name)) {
        return fail("it has no address that is allowed");
    }
    if (is_by_name && port == http_port) {
        os::Fd socket = TRY(connect_to_any(look_up(proxy->place.host), proxy->place.port));
        return Upstream{std::move(socket), &*proxy};
    }
    // Most proxies carry only the web's ports, and programs like ssh never ask them.
    auto tunnel = is_proxied ? tunnel_through(*proxy, {is_by_name ? host : addresses.front().text(), port}) : fail("");
    return Upstream{
        TRY(tunnel || (is_proxied && port == https_port) ? std::move(tunnel) : connect_to_any(addresses, port))};
}

Result<> finish_connecting(const os::Fd &socket, std::chrono::seconds timeout) {
    const int code = wait_until(socket.get(), POLLOUT, Clock::now() + timeout) ? socket_error(socket) : ETIMEDOUT;
    return code == 0 ? Result<>() : fail_with(code, "cannot connect");
}

} // namespace bulkhead::relay
