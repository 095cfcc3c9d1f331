// The processes in the sandbox's network, as /proc shows them from outside.
#pragma once

#include "sandbox/network/connector.h"

#include <atomic>
#include <vector>

namespace bulkhead::relay {

struct Program {
    pid_t pid = 0; // 0 where none was found
    std::string name;
    std::vector<std::string> paths; // its own, and then its ancestors' within the sandbox
};

// Safe from any thread.
class Processes {
  public:
    // `sockets` is a NETLINK_SOCK_DIAG socket in that network.
    Processes(const os::Fd &network, os::Fd sockets, pid_t connector);

    Program program_of(const sandbox::Flow &flow);
    [[nodiscard]] pid_t any_member() const; // but for the connector. 0 if there is none

  private:
    ino_t inode_of(const sandbox::Flow &flow);
    [[nodiscard]] bool is_member(pid_t pid) const;

    std::mutex mutex_; // for the socket
    os::Fd sockets_;
    pid_t connector_;
    std::string network_; // the text of /proc/PID/ns/net
    std::atomic<pid_t> last_found_ = 0;
};

} // namespace bulkhead::relay
