#include "api/client.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace bulkhead::cli {
namespace {

int unbind(const api::UnbindRequest &request) {
    return status_of(ask(request));
}

} // namespace

void add_unbind(Command &program) {
    auto [command, request] = program.add("unbind", unbind, "Release a cgroup from its project");
    command.text("cgroup", request.cgroup, "CGROUP", "As in /proc/PID/cgroup").required();
}

} // namespace bulkhead::cli
