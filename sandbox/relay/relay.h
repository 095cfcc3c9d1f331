// The relay carries a sandbox's connections, as far as its rules allow. One connection reads as:
//
//   a SYN (packets) -> its host (names) and program (programs) -> the decision -> the server (dialer)
//   -> the first bytes (opening) -> TLS is ended or passed (tls) -> each request (http) -> bytes both ways (stream)
//
// connection.cpp takes those steps, and relay.cpp has the threads that wait for work.
#pragma once

#include "base/channel.h"
#include "sandbox/network/setup.h"

namespace bulkhead::relay {

// Returns when the sandbox has ended.
Result<> serve(const os::Channel &launcher);

} // namespace bulkhead::relay
