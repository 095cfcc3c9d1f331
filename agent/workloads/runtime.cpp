#include "agent/workloads/runtime.h"

#include <sched.h>

namespace bulkhead::kubernetes {

Result<> join_node_namespaces() {
    for (const char *name : {"/proc/1/ns/cgroup", "/proc/1/ns/uts"}) {
        const auto space = os::open_file(name, O_RDONLY);
        if (!space || setns(space->get(), 0) != 0) {
            return fail("cannot join {}: {}; in a pod the agent needs hostPID, SYS_ADMIN and SYS_PTRACE", name,
                        errno_text(space ? errno : space.error().code));
        }
    }
    return {};
}

void Runtime::disconnect(const Error &error) {
    plugin_.reset();
    if (std::exchange(error_, error.message) != error.message) {
        notice_(*problem());
    }
}

void Runtime::on_readable() {
    if (const auto served = plugin_->serve(events_); !served) {
        disconnect(served.error());
    } else if (plugin_->is_synchronized()) {
        error_.clear();
    }
}

void Runtime::on_tick() {
    if (plugin_ || socket_.empty()) {
        return;
    }
    if (auto plugin = Plugin::connect(socket_)) {
        plugin_ = std::move(*plugin);
    } else {
        disconnect(plugin.error());
    }
}

std::optional<std::string> Runtime::problem() const {
    if (socket_.empty() || (plugin_ && plugin_->is_synchronized())) {
        return std::nullopt;
    }
    return "new pods get no project until NRI connects: " + (error_.empty() ? "it is connecting" : error_);
}

} // namespace bulkhead::kubernetes
