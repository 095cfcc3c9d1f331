#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/stale.h"
#include <CLI/CLI.hpp>

namespace bulkhead::cli {
namespace {

struct KillOptions {
    Selection selection;
    bool is_stale = false;
};

Result<> filter_stale(Workload &workload) {
    TRY(keep_stale(workload));
    return {};
}

Result<> end(const KillOptions &options) {
    const size_t ended = TRY(end_processes(options.selection, options.is_stale ? filter_stale : ProcessFilter()));
    if (const FoundWorkloads others = ended == 0 ? TRY(find_workloads(options.selection)) : FoundWorkloads();
        others.workloads.empty()) {
        if (!others.knows_project) {
            return fail("there is no project {}", quote(options.selection.project));
        }
        if (others.withheld != 0) {
            return fail("none of those workloads is yours, and only root may end another user's");
        }
    }
    notice(fmt::format("processes ended: {}", ended));
    return {};
}

int kill_workloads(const KillOptions &options) {
    return status_of(end(options));
}

} // namespace

void add_kill(Command &program) {
    auto [command, options] =
        program.add("kill", kill_workloads, "End a project's workloads on this node, and wait until they are gone");
    command.text("--project", options.selection.project, "NAME", "The project")->required();
    command.text("--session", options.selection.session, "NAME", "Only this session");
    command.text("--job", options.selection.job, "ID", "Only this job");
    command.flag("--stale", options.is_stale, "Only the processes that `ps --stale` lists");
}

} // namespace bulkhead::cli
