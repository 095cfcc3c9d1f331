#include "cli/stale.h"

#include "base/fd.h"
#include "base/mounts.h"
#include "base/path.h"
#include "base/processes.h"
#include "base/text.h"
#include "cli/output.h"

#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <filesystem>
#include <future>
#include <optional>
#include <set>
#include <span>
#include <thread>

namespace bulkhead::cli {
namespace {

std::optional<struct statx> stat_at(int directory, const std::string &name, int sync) {
    struct statx status{};
    const int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | sync;
    const bool is_known = statx(directory, name.c_str(), flags, STATX_BASIC_STATS | STATX_MNT_ID, &status) == 0;
    return is_known ? std::optional(status) : std::nullopt;
}

std::string path_of(const os::Fd &file) {
    std::error_code closed;
    return std::filesystem::read_symlink(fmt::format("/proc/thread-self/fd/{}", file.get()), closed);
}

// The process's working, root and open directories that lie on a network filesystem, each once.
std::vector<os::Fd> remote_directories(const std::vector<pid_t> &threads) {
    std::set<std::string> remote;
    for (const os::Mount &mount :
         os::parse_mountinfo(os::read_file(fmt::format("/proc/{}/mountinfo", threads.at(0))).value_or(""))) {
        if (os::is_remote(mount)) {
            remote.insert(mount.id);
        }
    }
    std::vector<os::Fd> directories;
    std::set<std::pair<uint64_t, uint64_t>> seen;
    const auto add = [&](const std::string &link) {
        os::Fd held = os::open_file(link, O_PATH | O_DIRECTORY).value_or(os::Fd());
        const auto status = held ? stat_at(held.get(), "", AT_STATX_DONT_SYNC) : std::nullopt;
        if (status && remote.contains(std::to_string(status->stx_mnt_id)) &&
            seen.emplace(status->stx_mnt_id, status->stx_ino).second) {
            directories.push_back(std::move(held));
        }
    };
    for (const pid_t thread : remote.empty() ? std::vector<pid_t>() : threads) {
        add(fmt::format("/proc/{}/cwd", thread));
        add(fmt::format("/proc/{}/root", thread));
        if (thread == threads.front() || os::has_own_descriptors(threads.front(), thread)) {
            std::error_code ended;
            for (std::filesystem::directory_iterator link(fmt::format("/proc/{}/fd", thread), ended), end; link != end;
                 link.increment(ended)) {
                add(link->path());
            }
        }
    }
    return directories;
}

// For this thread alone. Only root can, and any other user asks only about their own processes.
void assume_credentials(pid_t thread) {
    if (const auto who = os::credentials_of_thread(thread)) {
        setfsuid(who->uid);
        setfsgid(who->gid);
        syscall(SYS_setgroups, who->groups.size(), who->groups.data()); // the C library's would change every thread
    }
}

// Whether the server has the directory in that parent, under the name that this node knows or under another.
bool lies_in(const os::Fd &parent, const os::Fd &directory, const struct statx &status) {
    constexpr size_t most_names = 10000;
    stat_at(parent.get(), "", AT_STATX_FORCE_SYNC); // which makes the client revalidate its cached names
    const auto leads_to_it = [&](const std::string &name) {
        const auto found = stat_at(parent.get(), name, AT_STATX_SYNC_AS_STAT);
        // A mount on top hides it, and any other error says nothing.
        return found ? found->stx_ino == status.stx_ino || found->stx_mnt_id != status.stx_mnt_id
                     : errno != ENOENT && errno != ESTALE;
    };
    if (leads_to_it(std::string(name_of(path_of(directory))))) {
        return true;
    }
    const auto listed = os::open_file(".", O_RDONLY | O_DIRECTORY, parent.get());
    auto names = listed ? os::names_in(listed->get()).value_or(std::vector<std::string>()) : std::vector<std::string>();
    names.resize(std::min(names.size(), most_names));
    return std::ranges::any_of(names, [&](const std::string &name) { // the lookup also tells the kernel its new name
        const auto found = stat_at(parent.get(), name, AT_STATX_SYNC_AS_STAT);
        return found && found->stx_ino == status.stx_ino && found->stx_mnt_id == status.stx_mnt_id;
    });
}

bool has_moved(os::Fd directory) {
    auto status = stat_at(directory.get(), "", AT_STATX_FORCE_SYNC);
    if (!status || status->stx_nlink == 0) { // it is deleted
        return false;
    }
    while (status && (status->stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) {
        auto parent = os::open_file("..", O_PATH | O_DIRECTORY, directory.get());
        if (!parent || !lies_in(*parent, directory, *status)) {
            return parent || parent.error().code == ESTALE;
        }
        directory = std::move(*parent);
        status = stat_at(directory.get(), "", AT_STATX_DONT_SYNC);
    }
    return false;
}

// The old paths of the directories that a process holds, and that another machine has moved. Until this node looks up
// the new path, the kernel applies the old one's owner and rules. This asks the file servers, and so may hang. It takes
// on the process's ids, since a server may squash root, so give it a thread that ends afterwards.
std::vector<std::string> find_moved_directories(const std::vector<pid_t> &threads) {
    std::vector<os::Fd> directories = remote_directories(threads);
    assume_credentials(threads.at(0));
    std::vector<std::string> moved;
    for (os::Fd &directory : directories) {
        if (std::string path = path_of(directory); has_moved(std::move(directory))) {
            moved.push_back(std::move(path));
        }
    }
    return moved;
}

using StalePaths = std::set<std::pair<std::string, std::string>>; // a workload's cgroup, and a path

unsigned rights_used(const os::FileInUse &file) {
    return (file.is_read ? BH_READ : 0) | (file.is_written ? BH_WRITE : 0) | (file.is_executed ? BH_EXECUTE : 0);
}

os::Fd open_held_file(const os::FileInUse &file) {
    os::Fd opened;
    for (auto link = file.links.begin(); !opened && link != file.links.end(); ++link) {
        opened = os::open_file(*link, O_PATH).value_or(os::Fd());
    }
    return opened;
}

// Storage may hang, and a process that waits for it can hold a lock that /proc needs. The thread is then abandoned.
template <typename T>
std::optional<T> inspect(Workload &workload, const Process &process, T (*probe)(const std::vector<pid_t> &)) {
    std::packaged_task<T()> task(std::bind_front(probe, process.threads));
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
        // The kernel can tell a workload's own terminals only in a call by the workload itself.
        if (os::Fd fd = open_held_file(file); fd && !file.path.starts_with("/dev/pts/")) {
            request.files.push_back({fd.get(), rights_used(file)});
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
        const std::span files(*found);
        for (size_t start = 0; start < files.size(); start += api::max_batch) {
            TRY(add_stale(agent, process, files.subspan(start, std::min(api::max_batch, files.size() - start)), stale));
        }
    }
    return stale;
}

void keep_holders(Workload &workload, const std::vector<StaleFile> &files) {
    std::set<pid_t> holders;
    std::ranges::transform(files, std::inserter(holders, holders.end()), &StaleFile::pid);
    std::erase_if(workload.processes, [&](const Process &process) { return !holders.contains(process.pid); });
}

Result<StalePaths> find_stale_paths() {
    StalePaths paths;
    for (Workload &workload : TRY(find_workloads({})).workloads) {
        for (const StaleFile &file : TRY(find_stale_files(workload))) {
            paths.emplace(workload.info.cgroup, file.path);
        }
    }
    return paths;
}

Result<std::vector<StaleFile>> keep_newly_stale(const StalePaths &before, Workload &workload) {
    std::vector<StaleFile> files = TRY(find_stale_files(workload));
    std::erase_if(files, [&](const StaleFile &file) { return before.contains({workload.info.cgroup, file.path}); });
    keep_holders(workload, files);
    return files;
}

Result<> report_stale(const std::function<Result<std::vector<StaleFile>>(Workload &)> &keep) {
    for (Workload &workload : TRY(find_workloads({})).workloads) {
        const std::vector<StaleFile> files = TRY(keep(workload));
        std::vector<std::string> pids;
        std::ranges::transform(workload.processes, std::back_inserter(pids),
                               [](const Process &process) { return std::to_string(process.pid); });
        if (!files.empty()) {
            notice(fmt::format("a workload of project {0} is stale: it still holds {1}, in process {2}; see "
                               "`bulkhead ps --stale`, and `bulkhead kill --project {0} --stale`",
                               workload.info.project.empty() ? "-" : workload.info.project, quote(files.front().path),
                               joined(pids, " ")));
        }
    }
    return {};
}

Result<> end_stale(const StalePaths &before) {
    const size_t ended = TRY(end_processes({}, [&](Workload &workload) -> Result<> {
        TRY(keep_newly_stale(before, workload));
        return {};
    }));
    notice(fmt::format("stale processes ended: {}", ended));
    return {};
}

// `files` holds the stale files that the caller has found already.
Result<std::vector<StaleFile>> keep_surely_stale(std::vector<StaleFile> files, Workload &workload) {
    std::ranges::move(TRY(find_stale_files(workload)), std::back_inserter(files));
    std::erase_if(files, std::mem_fn(&StaleFile::may_be_passed_in));
    keep_holders(workload, files);
    return files;
}

} // namespace

// Only this function asks the file servers, so that no change of the configuration waits for them.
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

Result<> report_stale_workloads() {
    return report_stale(std::bind_front(keep_surely_stale, std::vector<StaleFile>()));
}

int with_stale_check(bool kills, const std::function<int()> &change) {
    const auto before = find_stale_paths();
    if (!before && kills) {
        return report(with_context("nothing is changed, since --kill cannot find the workloads", before.error()),
                      failure);
    }
    const int status = change();
    if (status != success || !before) {
        return status;
    }
    if (const auto handled = kills ? end_stale(*before) : report_stale(std::bind_front(keep_newly_stale, *before));
        !handled) {
        return report(with_context("the change is made, but workloads may be stale", handled.error()),
                      kills ? failure : success);
    }
    return success;
}

} // namespace bulkhead::cli
