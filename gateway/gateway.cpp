#include "gateway/gateway.h"

#include "base/text.h"
#include "gateway/listener.h"
#include "gateway/routes.h"
#include "gateway/trees.h"

#include <poll.h>

#include <algorithm>
#include <csignal>
#include <semaphore>
#include <thread>

namespace bulkhead::gateway {
namespace {

constexpr int max_connections = 1024; // more wait in the socket's queue
constexpr timeval send_patience{.tv_sec = 60};

using Slots = std::counting_semaphore<max_connections>;

void serve_one(Gateway &gateway, os::Fd socket, Slots &slots) {
    setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &send_patience, sizeof(send_patience));
    try {
        Connection connection(std::move(socket));
        serve(gateway, connection);
    } catch (const std::exception &error) {
        gateway.options.notice(fmt::format("a request failed: {}", inert(error.what())));
    }
    slots.release();
}

void accept_forever(Gateway &gateway, const Listener &listener, Slots &slots) {
    while (true) {
        slots.acquire();
        try {
            os::Fd socket(accept4(listener.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
            if (!socket) {
                throw std::system_error(errno, std::generic_category());
            }
            std::thread(serve_one, std::ref(gateway), std::move(socket), std::ref(slots)).detach();
        } catch (const std::system_error &error) {
            gateway.options.notice(fmt::format("cannot take a connection: {}", error.what()));
            slots.release();
            std::this_thread::sleep_for(std::chrono::milliseconds(100));
        }
    }
}

} // namespace

Result<> run(Options options) {
    options.root = policy::resolve(std::filesystem::absolute(options.root).native()).path;
    TRY(os::open_file(options.root, O_PATH | O_DIRECTORY));
    std::ranges::transform(options.project_header, options.project_header.begin(), tolower);
    Gateway gateway{options, {options.agent, options.notice}, Refusals(options.log_refusal)};
    TRY(gateway.snapshots.start());
    TRY(load_libarchive());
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
    Slots slots(max_connections);
    for (const Listener &listener : listeners) {
        std::thread(accept_forever, std::ref(gateway), std::cref(listener), std::ref(slots)).detach();
        options.notice(fmt::format("serving {} on {}", inert(options.root), inert(listener.address)));
    }
    while (true) {
        gateway.snapshots.on_tick();
        std::this_thread::sleep_for(std::chrono::seconds(1));
    }
}

} // namespace bulkhead::gateway
