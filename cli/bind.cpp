#include "api/client.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace bulkhead::cli {
namespace {

int bind(const api::BindRequest &request) {
    return status_of(ask(request));
}

} // namespace

void add_bind(Command &program) {
    auto [command, request] = program.add("bind", bind, "Tie a cgroup to a project");
    command.text("--project", request.project, "NAME", "The project").required();
    command.text("cgroup", request.cgroup, "CGROUP", "As in /proc/PID/cgroup").required();
}

} // namespace bulkhead::cli
