// The launcher's side of the relay, which is the only way out of a sandbox's network. sandbox/relay/ has its program.
#pragma once

#include "base/channel.h"
#include "sandbox/network/setup.h"

namespace bulkhead::sandbox {

// Call start(), isolate() and begin() in turn. If this is destroyed before begin(), the relay ends.
class RelayProcess {
  public:
    // Call it as the command's user, and before any namespace is made: the relay stays outside all of them.
    static Result<RelayProcess> start(const policy::Network &network);

    // A directory that the workload must be able to read, or empty.
    [[nodiscard]] const std::string &certificates() const { return certificates_; }

    // Moves this process into a network of its own, and sets the variables that go with that.
    Result<> isolate(const policy::Network &network) const;

    Result<> hand(Handing what, int fd) const;
    // The relay then serves until the last process in that network has ended.
    Result<> begin(const Labels &labels) const;

  private:
    Result<> hand_listeners(Handing what, std::vector<uint16_t> ports) const;

    os::Channel channel_;
    std::string certificates_;
};

// Call it before entering a user namespace, which has a limit of its own.
Result<> check_network_namespaces();

} // namespace bulkhead::sandbox
