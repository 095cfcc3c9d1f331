#include "gateway/caller.h"

#include "agent/control/client.h"
#include "base/cgroups.h"
#include "base/listener.h"
#include "base/peers.h"

namespace bulkhead::gateway {
namespace {

// The socket's absence alone proves nothing: it may be deleted, or elsewhere.
bool is_unenforced() {
    return access(control::socket_path().c_str(), F_OK) != 0 && errno == ENOENT && !os::has_enforcement_mark();
}

} // namespace

Result<control::CallerInfo> identify_caller(int socket) {
    if (is_unenforced()) {
        return control::CallerInfo();
    }
    const auto [own, peer] = TRY(os::ends_of(socket));
    if (own.ss_family == AF_UNIX) {
        return control::ask(control::CallerRequest{.socket = socket});
    }
    const auto maker = os::maker_of_tcp_peer(own, peer);
    if (!maker) {
        return maker.error().code == ENOENT && !os::is_loopback(peer) ? Result<control::CallerInfo>()
                                                                      : Failure(maker.error());
    }
    return control::ask(control::CallerRequest{.cgroup = maker->cgroup});
}

Result<> check_agent() {
    if (!is_unenforced()) {
        TRY(control::Client::connect());
    }
    return {};
}

} // namespace bulkhead::gateway
