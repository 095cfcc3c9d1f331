#include "sandbox/relay/relay.h"

#include "base/text.h"
#include "sandbox/relay/bundles.h"
#include "sandbox/relay/connection.h"
#include "sandbox/relay/packets.h"

#include <poll.h>
#include <sys/syscall.h>

#include <thread>

namespace bulkhead::relay {
namespace {

using sandbox::Handing;

constexpr size_t max_connections = 2048;
constexpr uint16_t name_server_port = 53;
constexpr auto last_words_timeout = std::chrono::seconds(10);

std::atomic<size_t> running_threads = 0;

struct Handed {
    std::multimap<Handing, os::Fd> descriptors;
    sandbox::Labels labels;

    os::Fd take(Handing what) {
        auto node = descriptors.extract(what);
        return node ? std::move(node.mapped()) : os::Fd();
    }
};

Result<Handed> receive_rest(const os::Channel &launcher) {
    for (Handed handed;;) {
        os::Message message = TRY(launcher.receive());
        if (static_cast<Handing>(message.text.front()) == Handing::start) {
            handed.labels = TRY(sandbox::decode_labels(message.text.substr(1)));
            return handed;
        }
        handed.descriptors.emplace(static_cast<Handing>(message.text.front()), std::move(message.fd));
    }
}

// False if there is no room for it.
bool start_thread(size_t room, std::function<void()> work) try {
    const std::shared_ptr<void> slot(nullptr, [](void * /*none*/) { running_threads--; });
    if (running_threads++ >= room) {
        return false;
    }
    std::thread([slot, work = std::move(work)] { work(); }).detach();
    return true;
} catch (const std::system_error &) {
    return false;
}

void watch_packets(Context &context, const os::Fd &tap) {
    static std::mutex mutex;
    static std::set<sandbox::Flow> pending; // a SYN is sent again while its server is dialled
    for (std::array<char, 128> packet{};;) {
        const ssize_t size = recv(tap.get(), packet.data(), packet.size(), 0);
        const auto flow = parse_packet({packet.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))});
        if (!flow || (!flow->is_tcp && flow->destination.port == name_server_port)) {
            continue;
        }
        if (const std::scoped_lock lock(mutex); !pending.insert(*flow).second) {
            continue;
        }
        const std::shared_ptr<void> claim(nullptr, [flow](void * /*none*/) {
            const std::scoped_lock lock(mutex);
            pending.erase(*flow);
        });
        if (!start_thread(max_connections, [&context, flow, claim] { serve_flow(context, *flow); }) && flow->is_tcp) {
            context.connector->refuse(*flow);
        }
    }
}

void watch_listener(Context &context, int listener, bool is_inward) {
    const size_t room = is_inward ? max_connections / 2 : max_connections; // any user of the machine can connect
    while (true) {
        const int client = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (client < 0) {
            std::this_thread::sleep_for(std::chrono::milliseconds(10)); // descriptors may be short
        } else if (!start_thread(
                       room, [&context, client, is_inward] { serve_loopback(context, os::Fd(client), is_inward); })) {
            close(client);
        }
    }
}

void start_watching(Context &context, Handed &handed) {
    for (auto &[what, fd] : handed.descriptors) {
        if (what == Handing::tap) {
            std::thread(watch_packets, std::ref(context), std::move(fd)).detach();
        } else if (what == Handing::names) {
            std::thread(serve_names, std::ref(context.names), std::move(fd)).detach();
        } else {
            std::thread(watch_listener, std::ref(context), fd.get(), what == Handing::inward).detach();
        }
    }
}

// A process that forks and exits could slip through one listing, so only a second empty one counts.
void wait_for_sandbox(const Processes &processes, pid_t first) {
    for (pid_t member = first; member != 0;) {
        const os::Fd handle(static_cast<int>(syscall(SYS_pidfd_open, member, 0)));
        if (pollfd ended{handle.get(), POLLIN}; handle) {
            TEMP_FAILURE_RETRY(poll(&ended, 1, -1));
        }
        member = processes.any_member();
        member = member != 0 ? member : processes.any_member();
    }
}

Result<> serve_with(const os::Channel &launcher, sandbox::RelaySettings settings) {
    Dialer dialer = TRY(Dialer::from_environment());
    Credentials credentials = TRY(Credentials::from_environment(settings.network.credentials));
    Bundles bundles = settings.certificates.empty() ? Bundles() : TRY(Bundles::create(settings.certificates));
    const bool is_ready_early = bundles.are_leased(); // making an authority takes twice as long as all else
    TRY(is_ready_early ? launcher.send(sandbox::relay_is_ready) : Result<>());
    std::unique_ptr<Tls> tls =
        settings.certificates.empty() ? nullptr : TRY(Tls::create(std::move(bundles), settings.network.authorities));
    TRY(is_ready_early ? Result<>() : launcher.send(sandbox::relay_is_ready));
    os::close_all_but({launcher.descriptor()});
    std::ignore = chdir("/");

    Handed handed = TRY(receive_rest(launcher));
    auto connector = std::make_unique<sandbox::Connector>(os::Channel(handed.take(Handing::connector)));
    const pid_t connector_process = connector->process();
    // Never destroyed, since threads use it until the process ends.
    static auto *const context =
        new Context{std::move(settings.network),
                    std::move(dialer),
                    std::move(credentials),
                    std::move(tls),
                    std::move(connector),
                    Processes(handed.take(Handing::network), handed.take(Handing::sockets), connector_process),
                    Reporter(handed.labels, handed.take(Handing::record), handed.take(Handing::uses))};
    start_watching(*context, handed);
    wait_for_sandbox(context->processes, settings.first_process);
    for (const auto &[what, listener] : handed.descriptors) { // frees the machine's ports for the next sandbox
        shutdown(listener.get(), SHUT_RDWR);
    }
    // What the workload sent just before its end may still be on the way.
    for (const auto end = Clock::now() + last_words_timeout; running_threads != 0 && Clock::now() < end;) {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    context->reporter.flush(last_words_timeout);
    return {};
}

} // namespace

Result<> serve(const os::Channel &launcher) {
    sandbox::RelaySettings settings =
        TRY(sandbox::decode_settings(TRY(os::read_all(TRY(launcher.receive()).fd.get()))));
    const std::string certificates = settings.certificates;
    auto served = serve_with(launcher, std::move(settings));
    if (!certificates.empty()) {
        remove_bundles(certificates);
    }
    return served;
}

} // namespace bulkhead::relay
