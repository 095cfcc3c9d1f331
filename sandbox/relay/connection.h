// One connection through the relay, on a thread of its own.
#pragma once

#include "sandbox/relay/credentials.h"
#include "sandbox/relay/dialer.h"
#include "sandbox/relay/names.h"
#include "sandbox/relay/reporter.h"
#include "sandbox/relay/tls.h"

namespace bulkhead::relay {

// What all connections share.
struct Context {
    const policy::Network network;
    const Dialer dialer;
    const Credentials credentials;
    std::unique_ptr<Tls> tls; // null where no rule ends TLS
    std::unique_ptr<sandbox::Connector> connector;
    Processes processes;
    Reporter reporter;
    Names names{network};
};

void serve_flow(Context &context, const sandbox::Flow &flow);

// Carries a connection to the same port of the other loopback: the sandbox's if it is inward, or else the machine's.
void serve_loopback(Context &context, os::Fd accepted, bool is_inward);

} // namespace bulkhead::relay
