// A sandbox's own network namespace. It has only a loopback device, so no packet leaves it.
//
// Every address is routed to that device. The kernel would refuse a connection to an outside address at once, but a
// routing rule drops its answer. So the connection waits, while the relay sees its SYN on a packet socket and decides.
// connector.h then completes or refuses it.
#pragma once

#include "base/address.h"
#include "base/fd.h"

namespace bulkhead::sandbox {

// Carried by the sockets that answer for outside addresses. The routing rule lets their packets pass.
inline constexpr int relay_mark = 1;

IpAddress sandbox_address(int family); // the source of connections to outside addresses

// Returns the families that the namespace has. Needs CAP_SYS_ADMIN and CAP_NET_ADMIN.
Result<std::vector<int>> enter_network_namespace();

// From then on, the kernel refuses connections to outside addresses by itself.
void stop_holding_connections();

// Receives each SYN and datagram that is sent to an outside address, from its IP header on. Needs CAP_NET_RAW.
Result<os::Fd> open_tap();

} // namespace bulkhead::sandbox
