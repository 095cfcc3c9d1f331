// Reaches a server from the machine's own network, directly or through the site's proxy.
#pragma once

#include "base/fd.h"
#include "policy/decision/network.h"

#include <chrono>

namespace bulkhead::relay {

struct Proxy {
    policy::Destination place;
    std::string authorization; // the value of Proxy-Authorization, or empty

    static Result<Proxy> parse(std::string_view url);
};

struct Upstream {
    os::Fd socket;
    const Proxy *forwarder = nullptr; // set where the peer is a proxy that takes plain HTTP requests, and no tunnel
};

class Dialer {
  public:
    static Result<Dialer> from_environment();

    // Looks the host up, unless its address is given, and dials only addresses that check_addresses() has passed.
    // That may leave a refusal in the route's verdict.
    Result<Upstream> dial(policy::Route &route, const std::optional<IpAddress> &address) const;

  private:
    std::optional<Proxy> secure_, plain_;
    std::string exceptions_;
};

// Whether the text of NO_PROXY lists it.
bool is_excepted(std::string_view exceptions, const policy::Destination &destination);

// Waits for a socket that does not block, after its connect(2).
Result<> finish_connecting(const os::Fd &socket, std::chrono::seconds timeout);

} // namespace bulkhead::relay
