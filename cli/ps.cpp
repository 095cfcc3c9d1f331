#include "base/processes.h"
#include "base/text.h"
#include "base/users.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/stale.h"

#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

struct PsOptions {
    Selection selection;
    bool json = false, is_stale = false;
};

std::string user_name(uid_t user) {
    return os::find_user(std::to_string(user)).value_or(os::User{.name = std::to_string(user)}).name;
}

void print_line(const Workload &workload, const std::vector<StaleFile> &files) {
    const api::WorkloadInfo &info = workload.info;
    Json line;
    for (const auto &[key, text] : {std::pair{"project", info.project},
                                    {"kind", info.kind},
                                    {"mode", info.mode},
                                    {"session", info.session},
                                    {"job", info.job},
                                    {"namespace", info.name_space},
                                    {"pod", info.pod},
                                    {"container", info.container},
                                    {"cgroup", info.cgroup},
                                    {"user", user_name(workload.processes.front().user)}}) {
        line[key] = or_null(text);
    }
    line["uid"] = workload.processes.front().user;
    for (const Process &process : workload.processes) {
        line["pids"].push_back(process.pid);
    }
    for (const StaleFile &file : files) {
        line["stale"].push_back({{"pid", file.pid}, {"path", file.path}, {"reason", file.reason}});
    }
    print_json(line, -1);
}

std::vector<std::string> row_of(const Workload &workload, const std::vector<StaleFile> &files) {
    constexpr size_t pids_shown = 5;
    const api::WorkloadInfo &info = workload.info;
    std::vector<std::string> names = {
        info.pod.empty() ? info.job : fmt::format("{}/{}/{}", info.name_space, info.pod, info.container), info.session};
    std::erase(names, "");
    std::vector<std::string> pids;
    for (size_t index = 0; index < std::min(workload.processes.size(), pids_shown); index++) {
        pids.push_back(std::to_string(workload.processes[index].pid));
    }
    if (workload.processes.size() > pids_shown) {
        pids.push_back(fmt::format("+{}", workload.processes.size() - pids_shown));
    }
    const Process &first = workload.processes.front();
    return {info.project.empty() ? "-" : info.project,
            info.kind,
            quote(names.empty() ? info.cgroup : joined(names, "/")),
            quote(user_name(first.user)),
            info.mode,
            joined(pids, ","),
            files.empty() ? quote(os::name_of_process(first.pid)) : quote(files.front().path)};
}

Result<> list(const PsOptions &options) {
    FoundWorkloads found = TRY(find_workloads(options.selection));
    if (found.workloads.empty() && !found.knows_project) {
        return fail("there is no project {}", quote(options.selection.project));
    }
    Rows rows = {{"PROJECT", "KIND", "NAME", "USER", "MODE", "PIDS", options.is_stale ? "FILE" : "COMMAND"}};
    for (Workload &workload : found.workloads) {
        const auto files = options.is_stale ? TRY(keep_stale(workload)) : std::vector<StaleFile>();
        if (!workload.processes.empty()) {
            options.json ? print_line(workload, files) : rows.push_back(row_of(workload, files));
        }
    }
    if (!options.json) {
        rows.size() > 1 ? print_table(rows) : notice(options.is_stale ? "no stale workloads" : "no workloads");
    }
    if (found.withheld != 0) {
        notice("only root is shown other users' workloads");
    }
    return {};
}

int ps(const PsOptions &options) {
    return status_of(list(options));
}

} // namespace

void add_ps(Command &program) {
    auto [command, options] = program.add("ps", ps, "List this node's workloads");
    command.json(options.json);
    command.text("--project", options.selection.project, "NAME", "Only this project's");
    command.flag("--stale", options.is_stale, "Only the processes that hold a file which their rules now refuse");
}

} // namespace bulkhead::cli
