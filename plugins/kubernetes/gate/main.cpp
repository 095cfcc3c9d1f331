// The program of plugins/kubernetes/gate.h. The runtime starts it on the node, so it needs no library.
#include "base/cgroups.h"
#include "plugins/kubernetes/gate.h"

#include <poll.h>

#include <filesystem>

namespace bulkhead::kubernetes {
namespace {

Result<> serve() {
    const char *socket = getenv("NRI_PLUGIN_SOCKET");
    std::error_code error;
    const std::string directory = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
    if (socket == nullptr || error) {
        return fail("only a container runtime starts this program; see bulkhead's manual on Kubernetes");
    }
    Plugin plugin = TRY(Plugin::over(os::Fd(static_cast<int>(strtol(socket, nullptr, 10))), gate_name, gate_index));
    const Events events = gate_events(directory, os::has_enforcement_mark);
    for (pollfd runtime{plugin.fd(), POLLIN};; TRY(plugin.serve(events))) {
        poll(&runtime, 1, -1);
    }
}

} // namespace
} // namespace bulkhead::kubernetes

int main() try {
    fmt::print(stderr, "bulkhead-gate: {}\n", bulkhead::kubernetes::serve().error().message);
    return 1;
} catch (const std::exception &) {
    return 1;
}
