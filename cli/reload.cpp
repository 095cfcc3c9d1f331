#include "api/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/stale.h"

namespace bulkhead::cli {
namespace {

struct ReloadOptions {
    bool only_changes = false;
};

// The agent may have taken the edit by itself already, so there is no earlier state to compare with.
int reload(const ReloadOptions &options) {
    const int status = status_of(ask(api::ReloadRequest{true, options.only_changes}));
    if (const auto named = status == success ? name_stale_workloads() : Result<>(); !named) {
        notice("workloads may be stale: " + named.error().message);
    }
    return status;
}

} // namespace

void add_reload(Command &program) {
    auto [command, options] = program.add("reload", reload, "Have the agent read the config folder now");
    command.flag("--changed", options.only_changes,
                 "Read only the files that have changed, which is quicker in a large folder");
}

} // namespace bulkhead::cli
