#include "gateway/gateway.h"

#include "base/storage.h"
#include "base/text.h"
#include "gateway/caller.h"
#include "gateway/listener.h"
#include "gateway/routes.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <csignal>
#include <thread>

namespace bulkhead::gateway {
namespace {

constexpr size_t max_connections = 4096;
constexpr size_t kept_for_root = 512;
constexpr timeval send_patience{.tv_sec = 60};

void serve_one(Gateway &gateway, os::Fd socket, const Shares::Share & /*held*/) {
    setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &send_patience, sizeof(send_patience));
    try {
        Connection connection(std::move(socket));
        serve(gateway, connection);
    } catch (const std::exception &error) {
        gateway.options.notice(fmt::format("a request failed: {}", inert(error.what())));
    }
}

// The refusal is small and the socket is new, so writing it does not wait.
void admit(Gateway &gateway, os::Fd socket) {
    const std::string party = party_of(socket.get());
    const size_t quota = gateway.snapshots.quotas().connections;
    if (auto share =
            gateway.connections.take(party, quota, max_connections - (party == root_party ? 0 : kept_for_root))) {
        std::thread(serve_one, std::ref(gateway), std::move(socket), std::move(share)).detach();
        return;
    }
    Connection(std::move(socket))
        .turn_away(429,
                   {{"error", "quota"},
                    {"detail",
                     fmt::format("{} has {} connections, or the gateway is full; see quotas.connections in agent.yaml",
                                 party, quota)}});
}

void accept_forever(Gateway &gateway, const Listener &listener) {
    while (true) {
        try {
            os::Fd socket(accept4(listener.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
            if (!socket) {
                throw std::system_error(errno, std::generic_category());
            }
            admit(gateway, std::move(socket));
        } catch (const std::system_error &error) {
            gateway.options.notice(fmt::format("cannot take a connection: {}", error.what()));
            std::this_thread::sleep_for(std::chrono::milliseconds(100));
        }
    }
}

} // namespace

Result<> run(Options options) {
    options.root = os::watched([&] { return policy::resolve(std::filesystem::absolute(options.root).native()); }).path;
    if (const auto found = check_root(options.root); !found && found.error().code != ETIMEDOUT) {
        return found;
    }
    std::ranges::transform(options.project_header, options.project_header.begin(), tolower);
    Gateway gateway{options, {options.agent, options.notice}, Refusals(options.log_refusal)};
    TRY(gateway.snapshots.start());
    std::vector<Listener> listeners;
    for (const std::string &address : options.addresses) {
        if (!listeners.emplace_back(TRY(Listener::open(address))).is_local && options.token.empty()) {
            return fail("{} is not a loopback address, so it needs --token-file", inert(address));
        }
    }
    if (options.token.empty() && access(control::socket_path().c_str(), F_OK) != 0) {
        options.notice("with no agent and no token, a sandbox on this machine can claim any project; see --token-file");
    }
    signal(SIGPIPE, SIG_IGN);
    os::allow_many_descriptors();
    for (const Listener &listener : listeners) {
        std::thread(accept_forever, std::ref(gateway), std::cref(listener)).detach();
        options.notice(fmt::format("serving {} on {}", inert(options.root), inert(listener.address)));
    }
    while (true) {
        gateway.snapshots.on_tick();
        std::this_thread::sleep_for(std::chrono::seconds(1));
    }
}

} // namespace bulkhead::gateway
