#include "sandbox/network/relay_process.h"

#include "base/text.h"
#include "sandbox/network/connector.h"
#include "sandbox/network/namespace.h"
#include "sandbox/network/variables.h"
#include "sandbox/spec/identity.h"
#include "site/resolve.h"

#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>
#include <linux/netlink.h>
#include <thread>

namespace bulkhead::sandbox {
namespace {

// The loader's complaints still reach stderr. The relay closes that itself.
void execute_relay(const std::string &program, const os::Channel &channel) {
    const int kept = fcntl(channel.descriptor(), F_DUPFD, relay_channel + 1);
    if (dup2(kept, relay_channel) == relay_channel && drop_privileges()) {
        os::close_all_but({STDERR_FILENO, relay_channel});
        execl(program.c_str(), program.c_str(), nullptr);
    }
    static_cast<void>(os::Channel(os::Fd(relay_channel)).send(errno_text(errno)));
}

Result<std::string> make_certificate_directory() {
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    for (const char *parent : {runtime != nullptr && *runtime == '/' ? runtime : "/tmp", "/tmp", "/dev/shm"}) {
        if (std::string path = child_of(site::resolve(parent).path, "bulkhead-authorities-XXXXXX");
            mkdtemp(path.data()) != nullptr) {
            return path;
        }
    }
    return fail_errno("cannot make a directory in /tmp for the relay's certificate");
}

bool turn_on(const os::Fd &socket, int level, int name) {
    const int yes = 1;
    return setsockopt(socket.get(), level, name, &yes, sizeof(yes)) == 0;
}

Result<os::Fd> listen_on_loopback(int family, uint16_t port) {
    os::Fd listener(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!listener || !turn_on(listener, SOL_SOCKET, SO_REUSEADDR) ||
        SocketAddress{loopback_address(family), port}.bind(listener.get()) != 0 ||
        listen(listener.get(), SOMAXCONN) != 0) {
        return fail_errno("cannot listen on port {} of the loopback", port);
    }
    return listener;
}

// The relay of a sandbox that has just ended needs a moment to give its port back.
Result<os::Fd> listen_patiently(int family, uint16_t port) {
    auto listener = listen_on_loopback(family, port);
    for (int tries = 0; !listener && listener.error().code == EADDRINUSE && tries < 100; tries++) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
        listener = listen_on_loopback(family, port);
    }
    return listener;
}

// On every address, so it is the name server whatever /etc/resolv.conf says, now or later.
Result<os::Fd> open_name_server(int family) {
    os::Fd server(socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const bool is_set = family == AF_INET
                            ? turn_on(server, SOL_IP, IP_PKTINFO)
                            : turn_on(server, SOL_IPV6, IPV6_V6ONLY) && turn_on(server, SOL_IPV6, IPV6_RECVPKTINFO) &&
                                  turn_on(server, SOL_IPV6, IPV6_FREEBIND);
    if (!is_set || SocketAddress{*IpAddress::parse(family == AF_INET ? "0.0.0.0" : "::"), 53}.bind(server.get()) != 0) {
        return fail_errno("cannot serve names in the sandbox");
    }
    return server;
}

} // namespace

Result<RelayProcess> RelayProcess::start(const policy::Network &network) {
    std::error_code reported_by_access;
    const std::string program =
        std::filesystem::read_symlink("/proc/self/exe", reported_by_access).replace_filename("bulkhead-relay");
    if (access(program.c_str(), X_OK) != 0) {
        return fail_errno("network rules need the program bulkhead-relay beside bulkhead: {}", quote(program));
    }
    RelayProcess relay;
    relay.channel_ = TRY(os::start_detached(std::bind_front(execute_relay, program)));
    relay.certificates_ = network.ends_tls() ? TRY(make_certificate_directory()) : "";
    const os::Fd settings(memfd_create("settings", MFD_CLOEXEC));
    TRY(os::write_all(settings.get(), encode(RelaySettings{network, relay.certificates_, getpid()})));
    lseek(settings.get(), 0, SEEK_SET);
    TRY(relay.hand(Handing::settings, settings.get()));
    return relay;
}

// A relay that has ended has left its reason for begin().
Result<> RelayProcess::hand(Handing what, int fd) const {
    return channel_.send(std::string(1, static_cast<char>(what)), fd) ? Result<>() : begin({});
}

Result<> RelayProcess::hand_listeners(Handing what, std::vector<uint16_t> ports) const {
    for (const uint16_t port : std::set(ports.begin(), ports.end())) {
        TRY(hand(what, TRY(listen_patiently(AF_INET, port)).get()));
        if (const auto second = listen_patiently(AF_INET6, port); second) {
            TRY(hand(what, second->get()));
        } else if (second.error().code == EADDRINUSE) { // a browser would reach that other server
            return Failure(second.error());
        }
    }
    return {};
}

Result<> RelayProcess::isolate(const policy::Network &network) const {
    set_network_variables(network, certificates_); // first, so that no later fork has a credential
    TRY(hand_listeners(Handing::inward, network.listen));
    for (const int family : TRY(enter_network_namespace())) {
        TRY(hand(Handing::names, TRY(open_name_server(family)).get()));
    }
    TRY(hand_listeners(Handing::outward, network.connect));
    TRY(hand(Handing::network, TRY(os::open_file("/proc/self/ns/net", O_RDONLY)).get()));
    TRY(hand(Handing::tap, TRY(open_tap()).get()));
    TRY(hand(Handing::sockets, os::Fd(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)).get()));
    return hand(Handing::connector, TRY(start_connector()).descriptor());
}

Result<> RelayProcess::begin(const Labels &labels) const {
    static_cast<void>(channel_.send(static_cast<char>(Handing::start) + encode(labels)));
    auto answer = channel_.receive();
    if (!answer) { // the first call reports that the relay left messages unread
        answer = channel_.receive();
    }
    if (answer && answer->text == relay_is_ready) {
        return {};
    }
    rmdir(certificates_.c_str());
    return fail("the relay has not started: {}", answer ? answer->text : answer.error().message);
}

Result<> check_network_namespaces() {
    if (trimmed(os::read_file("/proc/sys/user/max_net_namespaces").value_or("")) == "0") {
        return fail(
            "the sysctl user.max_net_namespaces is 0; this mends it: sudo sysctl -w user.max_net_namespaces=10000");
    }
    return {};
}

} // namespace bulkhead::sandbox
