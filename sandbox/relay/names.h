// The sandbox's name server. It gives every name a placeholder address and asks nobody, so no lookup leaves the
// machine. The address then tells the relay which host a connection is for.
#pragma once

#include "base/fd.h"
#include "policy/decision/network.h"

#include <mutex>

namespace bulkhead::relay {

// Safe from any thread.
class Names {
  public:
    explicit Names(const policy::Network &network) : network_(network) {}

    // The reply to a DNS message. Empty for what deserves none.
    std::string answer(std::string_view query);

    // The name of a placeholder. Or else the address itself, and then its names in /etc/hosts.
    std::vector<std::string> hosts_at(const IpAddress &address) const;

  private:
    std::optional<IpAddress> address_for(std::string name, int family);

    const policy::Network &network_;
    mutable std::mutex mutex_;
    std::vector<std::string> names_; // by number. Past a limit, the oldest is replaced
    std::map<std::string, size_t> numbers_;
    size_t count_ = 0;
};

void serve_names(Names &names, const os::Fd &socket);

} // namespace bulkhead::relay
