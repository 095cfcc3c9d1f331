// The relay's program. It is apart from bulkhead, which OpenSSL would slow, and from bulkheadd, whose libraries an
// ordinary user's machine may lack.
#include "sandbox/relay/relay.h"

#include <sys/prctl.h>

#include <csignal>
#include <malloc.h>

int main() {
    using namespace bulkhead;
    prctl(PR_SET_DUMPABLE, 0); // it holds the credentials
    signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, 2); // it has a thread for each connection
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    os::allow_many_descriptors();
    const os::Channel channel{os::Fd(sandbox::relay_channel)};
    const auto served = relay::serve(channel);
    if (!served && !channel.send(served.error().message) && errno != EPIPE && errno != ECONNRESET) {
        fmt::print(stderr, "bulkhead-relay: only `bulkhead run` starts this program\n");
    }
    _exit(served ? 0 : 2); // its other threads still run
}
