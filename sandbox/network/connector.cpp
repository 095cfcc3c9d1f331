#include "sandbox/network/connector.h"

#include "base/text.h"
#include "sandbox/network/namespace.h"
#include "sandbox/spec/identity.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>

#include <cstring>

namespace bulkhead::sandbox {
namespace {

enum Operation : char { accept_flow, refuse_flow, make_socket, name_process };

struct ConnectorRequest {
    char operation;
    Flow flow;
};

template <typename T> bool set_option(const os::Fd &socket, int level, int name, T value) {
    return setsockopt(socket.get(), level, name, &value, sizeof(value)) == 0;
}

os::Fd tcp_socket(const Flow &flow) {
    return os::Fd(socket(flow.destination.ip.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

// Repair mode binds even where the workload listens on that port itself.
os::Fd bound_in_repair_mode(const Flow &flow) {
    os::Fd socket = tcp_socket(flow);
    const bool is_v4 = flow.destination.ip.is_v4();
    const bool is_bound = set_option(socket, SOL_SOCKET, SO_MARK, relay_mark) &&
                          set_option(socket, is_v4 ? SOL_IP : SOL_IPV6, is_v4 ? IP_TRANSPARENT : IPV6_TRANSPARENT, 1) &&
                          set_option(socket, SOL_TCP, TCP_REPAIR, TCP_REPAIR_ON) &&
                          flow.destination.bind(socket.get()) == 0;
    return is_bound ? std::move(socket) : os::Fd();
}

// A simultaneous open (RFC 9293, 3.5). It needs no listener, which would take the port from the workload.
os::Fd answer_flow(const Flow &flow) {
    os::Fd socket = bound_in_repair_mode(flow);
    const bool has_begun = set_option(socket, SOL_TCP, TCP_REPAIR, TCP_REPAIR_OFF_NO_WP) &&
                           set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1) &&
                           (flow.source.connect(socket.get()) == 0 || errno == EINPROGRESS);
    return has_begun ? std::move(socket) : os::Fd();
}

// In repair mode, connect(2) sends nothing. Closing then sends the reset that acknowledges the SYN.
void reset_flow(const Flow &flow) {
    const os::Fd socket = bound_in_repair_mode(flow);
    set_option(socket, SOL_TCP, TCP_REPAIR_QUEUE, TCP_RECV_QUEUE);
    set_option(socket, SOL_TCP, TCP_QUEUE_SEQ, flow.sequence + 1);
    std::ignore = flow.source.connect(socket.get());
    set_option(socket, SOL_TCP, TCP_REPAIR, TCP_REPAIR_OFF_NO_WP);
    set_option(socket, SOL_SOCKET, SO_LINGER, linger{1, 0});
}

void serve_relay(const os::Channel &channel) {
    prctl(PR_SET_NAME, "bulkhead-conn");
    prctl(PR_SET_DUMPABLE, 0);
    os::close_all_but({channel.descriptor()});
    if (chdir("/") != 0 || !keep_only_network_privileges()) {
        return;
    }
    const std::string own_id = std::to_string(getpid());
    ConnectorRequest request{};
    for (Result<os::Message> message; (message = channel.receive()) && message->text.size() == sizeof(request);) {
        std::memcpy(static_cast<void *>(&request), message->text.data(), sizeof(request));
        os::Fd socket;
        if (request.operation == refuse_flow) {
            reset_flow(request.flow);
        } else if (request.operation != name_process) {
            socket = request.operation == accept_flow ? answer_flow(request.flow) : tcp_socket(request.flow);
        }
        static_cast<void>(channel.send(own_id, socket.get()));
    }
    stop_holding_connections();
}

Result<os::Fd> socket_in(Result<os::Message> reply) {
    os::Fd socket = TRY(std::move(reply)).fd;
    return socket ? Result<os::Fd>(std::move(socket)) : fail("cannot make a socket in the sandbox");
}

} // namespace

Result<os::Channel> start_connector() {
    return os::start_detached(serve_relay);
}

Result<os::Message> Connector::call(char operation, const Flow &flow) {
    const ConnectorRequest request{operation, flow};
    const std::scoped_lock lock(mutex_);
    TRY(channel_.send({reinterpret_cast<const char *>(&request), sizeof(request)}));
    return channel_.receive();
}

Result<os::Fd> Connector::accept(const Flow &flow) {
    return socket_in(call(accept_flow, flow));
}

void Connector::refuse(const Flow &flow) {
    static_cast<void>(call(refuse_flow, flow));
}

Result<os::Fd> Connector::new_socket(int family) {
    return socket_in(call(make_socket, {.destination = {loopback_address(family)}}));
}

pid_t Connector::process() {
    return to_integer<pid_t>(call(name_process, {}).value_or(os::Message()).text).value_or(0);
}

} // namespace bulkhead::sandbox
