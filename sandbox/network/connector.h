// The connector is a small process in the sandbox's network namespace, which makes the relay's sockets there. It keeps
// CAP_NET_ADMIN for that, and reads nothing that the workload sends. So the relay, which does, needs no privilege.
#pragma once

#include "base/address.h"
#include "base/channel.h"

#include <mutex>

namespace bulkhead::sandbox {

// A connection that a program in the sandbox has begun, or a datagram that it has sent.
struct Flow {
    SocketAddress source, destination;
    uint32_t sequence = 0; // of its SYN
    bool is_tcp = true;

    auto operator<=>(const Flow &) const = default;
};

// Returns the channel for a Connector. The process ends when that is closed.
Result<os::Channel> start_connector();

// Safe from any thread.
class Connector {
  public:
    explicit Connector(os::Channel channel) : channel_(std::move(channel)) {}

    // The other end of the flow. It does not block, and may still be connecting.
    Result<os::Fd> accept(const Flow &flow);
    // Has the program's connect(2) fail with ECONNREFUSED.
    void refuse(const Flow &flow);
    Result<os::Fd> new_socket(int family);
    pid_t process();

  private:
    Result<os::Message> call(char operation, const Flow &flow);

    std::mutex mutex_;
    os::Channel channel_;
};

} // namespace bulkhead::sandbox
