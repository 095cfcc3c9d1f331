// `bind`, `unbind` and `reload`, which each send the agent one request.
#include "api/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/stale.h"
#include <CLI/CLI.hpp>

namespace bulkhead::cli {
namespace {

int bind(const api::BindRequest &request) {
    return status_of(ask(request));
}

int unbind(const api::UnbindRequest &request) {
    return status_of(ask(request));
}

struct ReloadOptions {
    bool only_changes = false;
};

// The agent may have applied the edit by itself already, so there is no earlier state to compare with.
int reload(const ReloadOptions &options) {
    const int status = status_of(ask(api::ReloadRequest{true, options.only_changes}));
    if (const auto named = status == success ? report_stale_workloads() : Result<>(); !named) {
        notice("workloads may be stale: " + named.error().message);
    }
    return status;
}

} // namespace

void add_bind(Command &program) {
    auto [command, request] = program.add("bind", bind, "Tie a cgroup to a project");
    command.text("--project", request.project, "NAME", "The project")->required();
    command.text("cgroup", request.cgroup, "CGROUP", "As in /proc/PID/cgroup")->required();
}

void add_unbind(Command &program) {
    auto [command, request] = program.add("unbind", unbind, "Release a cgroup from its project");
    command.text("cgroup", request.cgroup, "CGROUP", "As in /proc/PID/cgroup")->required();
}

void add_reload(Command &program) {
    auto [command, options] = program.add("reload", reload, "Have the agent read the config folder now");
    command.flag("--changed", options.only_changes,
                 "Read only the files that have changed, which is quicker in a large folder");
}

} // namespace bulkhead::cli
