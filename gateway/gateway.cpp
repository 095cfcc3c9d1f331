#include "gateway/gateway.h"

#include "base/storage.h"
#include "base/text.h"
#include "gateway/caller.h"
#include "gateway/names_in_text.h"
#include "gateway/routes.h"
#include "http/sockets.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <clocale>
#include <csignal>
#include <thread>

namespace bulkhead::gateway {
namespace {

constexpr size_t max_connections = 4096;
constexpr size_t kept_for_root = 512;

// Whatever it asks, and without waiting for that. The socket is new, so writing does not wait. Closing it with a
// request unread would reset the connection, and the answer might be lost.
void turn_away(int socket, const std::string &detail) {
    const std::string body = json_text({{"error", "quota"}, {"detail", detail}}) + "\n";
    static_cast<void>(
        os::write_all(socket, fmt::format("HTTP/1.1 429 Too Many Requests\r\nContent-Type: "
                                          "application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
                                          body.size(), body)));
    shutdown(socket, SHUT_WR);
    std::array<char, http::max_head_size> unread{};
    recv(socket, unread.data(), unread.size(), MSG_DONTWAIT);
}

http::Lease admit(Gateway &gateway, int socket) {
    const std::string client_id = http::client_id_of(socket);
    const size_t quota = gateway.configs.quotas().connections;
    auto slot = gateway.connections.take(client_id, quota,
                                         max_connections - (client_id == http::root_client_id ? 0 : kept_for_root));
    if (!slot) {
        turn_away(socket,
                  fmt::format("{} has {} connections, or the gateway is full; see quotas.connections in agent.yaml",
                              client_id, quota));
    }
    return slot;
}

} // namespace

Result<> run(Options options) {
    options.root = os::with_io_timeout(site::real_path, options.root);
    if (setlocale(LC_CTYPE, "C.UTF-8") == nullptr) { // libarchive takes the encoding of names from the locale
        return fail("this system lacks the locale C.UTF-8, which the names in an archive need");
    }
    if (const auto found = check_root(options.root); !found && found.error().code != ETIMEDOUT) {
        return found;
    }
    std::ranges::transform(options.project_header, options.project_header.begin(), tolower);
    Gateway gateway{options, {options.agent, options.notice}, Refusals(options.log_refusal)};
    TRY(gateway.configs.start());
    std::vector<http::Listener> listeners;
    std::vector<std::string> addresses;
    for (const std::string &address : options.addresses) {
        if (!listeners.emplace_back(TRY(http::Listener::open(address))).is_local && options.token.empty()) {
            return fail("{} is not a loopback address, so it needs --token-file", quote(address));
        }
        addresses.push_back(listeners.back().address);
    }
    if (options.token.empty() && access(api::socket_path().c_str(), F_OK) != 0) {
        options.notice(
            "with no agent and no token, a sandbox can name each project that its user can; see --token-file");
    }
    if (const auto known = check_agent(); !known) {
        options.notice("local callers are refused for now: " + known.error().message);
    }
    signal(SIGPIPE, SIG_IGN);
    os::allow_many_descriptors();
    const http::Server server =
        TRY(http::Server::start(std::move(listeners), {std::bind_front(answer, std::ref(gateway)),
                                                       std::bind_front(admit, std::ref(gateway)), options.notice,
                                                       2 * max_connections, // so that admit() decides
                                                       std::chrono::seconds(30), std::chrono::seconds(60)}));
    for (const std::string &address : addresses) {
        options.notice(fmt::format("serving {} on {}", quote(options.root), quote(address)));
    }
    while (true) {
        gateway.configs.on_tick();
        std::this_thread::sleep_for(std::chrono::seconds(1));
    }
}

} // namespace bulkhead::gateway
