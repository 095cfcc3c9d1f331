#include "agent/kernel/pins.h"
#include "api/client.h"
#include "cli/output.h"
#include "cli/services.h"
#include "plugins/kubernetes/gate.h"

#include <filesystem>
#include <thread>

namespace bulkhead::cli {
namespace {

Result<> end_enforcement() {
    auto agent = api::Client::connect();
    if (agent) {
        TRY(agent->call(api::DetachRequest()));
    } else if (geteuid() != 0) {
        return fail("only root may do this");
    }
    // An agent that was told to holds the lock until it has exited. Then the next one can start.
    auto pins = kernel::Pins::lock();
    for (int tries = 0; agent && !pins && pins.error().code == EWOULDBLOCK && tries < 600; tries++) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        pins = kernel::Pins::lock();
    }
    if (!agent && !TRY(TRY(std::move(pins)).detach())) {
        notice("nothing was attached");
    }
    if (std::error_code missing; !agent && std::filesystem::is_socket(api::socket_path(), missing)) {
        std::filesystem::remove(api::socket_path(), missing);
    }
    return kubernetes::unload_boot_guard();
}

} // namespace

int run_detach(const DetachOptions &options) {
    const auto removed = kubernetes::remove_boot_files(options.gate, kubernetes::BootPaths::in_pod(options.boot_guard));
    const int status = status_of(removed ? end_enforcement() : removed);
    if (status == success && options.stay) {
        notice("detached");
        pause();
    }
    return status;
}

} // namespace bulkhead::cli
