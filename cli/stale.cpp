#include "cli/stale.h"

#include "base/processes.h"
#include "base/text.h"
#include "cli/moved_directories.h"
#include "cli/output.h"

#include <algorithm>
#include <future>
#include <span>
#include <thread>

namespace bulkhead::cli {
namespace {

using Holdings = std::set<std::pair<std::string, std::string>>; // a workload's cgroup, and a path

unsigned need_of(const os::FileInUse &file) {
    return (file.is_read ? BH_READ : 0) | (file.is_written ? BH_WRITE : 0) | (file.is_executed ? BH_EXECUTE : 0);
}

os::Fd reach(const os::FileInUse &file) {
    os::Fd reached;
    for (auto link = file.links.begin(); !reached && link != file.links.end(); ++link) {
        reached = os::open_file(*link, O_PATH).value_or(os::Fd());
    }
    return reached;
}

// Storage may hang, and a process that waits for it can hold a lock that /proc needs. The thread then stays behind.
template <typename T>
std::optional<T> inspect(Workload &workload, const Process &process, T (*look)(const std::vector<pid_t> &)) {
    std::packaged_task<T()> task(std::bind_front(look, process.threads));
    auto result = task.get_future();
    std::thread(std::move(task)).detach();
    if (result.wait_for(std::chrono::seconds(5)) == std::future_status::ready) {
        return result.get();
    }
    notice(fmt::format("process {} hangs, so its workload may hold more than is named", process.pid));
    workload.hung = process.pid;
    return std::nullopt;
}

Result<> add_stale(api::Client &agent, const Process &process, std::span<const os::FileInUse> files,
                   std::vector<StaleFile> &stale) {
    api::VerdictsRequest request{process.cgroup};
    std::vector<std::pair<os::Fd, const os::FileInUse *>> asked;
    for (const os::FileInUse &file : files) {
        // Which terminals are its own is known only in the process itself.
        if (os::Fd fd = reach(file); fd && !file.path.starts_with("/dev/pts/")) {
            request.files.push_back({fd.get(), need_of(file)});
            asked.emplace_back(std::move(fd), &file);
        }
    }
    const api::Verdicts verdicts = TRY(agent.call(request));
    for (size_t index = 0; index < verdicts.files.size(); index++) {
        const policy::Explanation &verdict = verdicts.files[index];
        const os::FileInUse &file = *asked.at(index).second;
        if (!verdict.allowed && verdict.enforced) {
            stale.push_back(
                {process.pid, file.path, verdict.reason, file.is_standard_stream && verdict.reason == "undeclared"});
        }
    }
    return {};
}

Result<std::vector<StaleFile>> find_stale_files(Workload &workload) {
    api::Client agent = TRY(api::Client::connect());
    std::vector<StaleFile> stale;
    for (const Process &process : workload.processes) {
        const auto found = inspect(workload, process, os::files_in_use);
        if (!found) {
            break;
        }
        const std::vector<os::FileInUse> &files = *found;
        for (size_t start = 0; start < files.size(); start += api::max_batch) {
            TRY(add_stale(agent, process,
                          std::span(files).subspan(start, std::min(api::max_batch, files.size() - start)), stale));
        }
    }
    return stale;
}

void keep_holders(Workload &workload, const std::vector<StaleFile> &files) {
    std::set<pid_t> holders;
    std::ranges::transform(files, std::inserter(holders, holders.end()), &StaleFile::pid);
    std::erase_if(workload.processes, [&](const Process &process) { return !holders.contains(process.pid); });
}

Result<Holdings> find_holdings() {
    Holdings holdings;
    for (Workload &workload : TRY(find_workloads({})).workloads) {
        for (const StaleFile &file : TRY(find_stale_files(workload))) {
            holdings.emplace(workload.info.cgroup, file.path);
        }
    }
    return holdings;
}

Result<std::vector<StaleFile>> keep_newly_stale(const Holdings &before, Workload &workload) {
    std::vector<StaleFile> files = TRY(find_stale_files(workload));
    std::erase_if(files, [&](const StaleFile &file) { return before.contains({workload.info.cgroup, file.path}); });
    keep_holders(workload, files);
    return files;
}

Result<> name_stale(const std::function<Result<std::vector<StaleFile>>(Workload &)> &keep) {
    for (Workload &workload : TRY(find_workloads({})).workloads) {
        const std::vector<StaleFile> files = TRY(keep(workload));
        std::vector<std::string> pids;
        std::ranges::transform(workload.processes, std::back_inserter(pids),
                               [](const Process &process) { return std::to_string(process.pid); });
        if (!files.empty()) {
            notice(fmt::format("a workload of project {0} is stale: it still holds {1}, in process {2}; see `bulkhead "
                               "ps --stale`, and "
                               "`bulkhead kill --project {0} --stale`",
                               workload.info.project.empty() ? "-" : workload.info.project, quote(files.front().path),
                               joined(pids, " ")));
        }
    }
    return {};
}

Result<> end_stale(const Holdings &before) {
    const size_t ended = TRY(end_processes({}, [&](Workload &workload) -> Result<> {
        TRY(keep_newly_stale(before, workload));
        return {};
    }));
    notice(fmt::format("stale processes ended: {}", ended));
    return {};
}

// Those in `files` are known already.
Result<std::vector<StaleFile>> keep_surely_stale(std::vector<StaleFile> files, Workload &workload) {
    std::ranges::move(TRY(find_stale_files(workload)), std::back_inserter(files));
    std::erase_if(files, std::mem_fn(&StaleFile::may_be_passed_in));
    keep_holders(workload, files);
    return files;
}

} // namespace

// Only this asks the servers, so that no change of the configuration waits for them.
Result<std::vector<StaleFile>> keep_stale(Workload &workload) {
    std::vector<StaleFile> moved;
    for (const Process &process : workload.info.mode == "audit" ? std::vector<Process>() : workload.processes) {
        const auto paths = inspect(workload, process, find_moved_directories);
        if (!paths) {
            break;
        }
        for (const std::string &path : *paths) {
            moved.push_back({process.pid, path, "unknown_location"});
        }
    }
    return keep_surely_stale(std::move(moved), workload);
}

Result<> name_stale_workloads() {
    return name_stale(std::bind_front(keep_surely_stale, std::vector<StaleFile>()));
}

int minding_stale(bool kills, const std::function<int()> &change) {
    const auto before = find_holdings();
    if (!before && kills) {
        return report({"nothing is changed, since --kill cannot find the workloads: " + before.error().message},
                      failure);
    }
    const int status = change();
    if (status != success || !before) {
        return status;
    }
    if (const auto minded = kills ? end_stale(*before) : name_stale(std::bind_front(keep_newly_stale, *before));
        !minded) {
        return report({"the change is made, but workloads may be stale: " + minded.error().message},
                      kills ? failure : success);
    }
    return success;
}

} // namespace bulkhead::cli
