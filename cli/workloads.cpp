#include "cli/workloads.h"

#include "base/processes.h"
#include "base/text.h"

#include <algorithm>
#include <csignal>
#include <span>
#include <thread>

namespace bulkhead::cli {
namespace {

constexpr auto timeout = std::chrono::seconds(60);

Result<os::MountedCgroups> agents_cgroups() {
    return os::MountedCgroups::find_by_top(TRY(os::read_mounts()), TRY(ask(api::WorkloadsRequest())).top);
}

void add_processes(const os::Cgroups &cgroups, const std::string &path, std::vector<Process> &processes) {
    const auto cgroup = cgroups.open(path);
    std::map<pid_t, std::vector<pid_t>> threads;
    for (const pid_t thread : cgroup ? os::threads_in(*cgroup) : std::vector<pid_t>()) {
        threads[os::process_of_thread(thread).value_or(thread)].push_back(thread);
    }
    for (auto &[pid, own] : threads) { // one that has just ended may have left a child, so it still counts
        const uid_t user = os::user_of_process(pid).value_or(geteuid());
        if (geteuid() == 0 || user == geteuid()) {
            processes.push_back({pid, user, path, std::move(own)});
        }
    }
}

// Freezes workloads, and blocks signals so that this command cannot end before it has thawed them.
class Freezer {
  public:
    explicit Freezer(std::string mount_point) : mount_point_(std::move(mount_point)) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, &blocked_before_);
    }
    Freezer(const Freezer &) = delete;
    Freezer &operator=(const Freezer &) = delete;
    ~Freezer() {
        for (const std::string &cgroup : frozen_) {
            static_cast<void>(ask(api::FreezeRequest{cgroup, false})); // most have gone
        }
        sigprocmask(SIG_SETMASK, &blocked_before_, nullptr);
    }

    // A cgroup that was frozen already stays so. A user may freeze only sandboxes; other workloads just get signals.
    void freeze(const std::string &cgroup) {
        if (os::read_file(mount_point_ + cgroup + "/cgroup.freeze").value_or("").starts_with('0') &&
            ask(api::FreezeRequest{cgroup})) {
            frozen_.push_back(cgroup);
        }
    }

  private:
    std::string mount_point_;
    std::vector<std::string> frozen_;
    sigset_t blocked_before_{};
};

} // namespace

Result<FoundWorkloads> find_workloads(const Selection &selection) {
    api::Client agent = TRY(api::Client::connect());
    const os::MountedCgroups cgroups = TRY(agents_cgroups());
    std::vector<std::string> waiting = cgroups.descendants("/");
    std::erase_if(waiting, [&](const std::string &path) { return cgroups.is_empty(path); });
    const auto fits = [](const std::string &wanted, const std::string &value) {
        return wanted.empty() || wanted == value;
    };
    FoundWorkloads found;
    PathMap<Workload> workloads;
    for (size_t start = 0; start == 0 || start < waiting.size(); start += api::max_batch) {
        const std::span batch = std::span(waiting).subspan(start, std::min(api::max_batch, waiting.size() - start));
        const api::WorkloadList list =
            TRY(agent.call(api::WorkloadsRequest{{batch.begin(), batch.end()}, selection.project}));
        found.withheld += list.withheld;
        found.knows_project = list.knows_project;
        for (const api::WorkloadInfo &info : list.workloads) {
            if (fits(selection.session, info.session) && fits(selection.job, info.job)) {
                add_processes(cgroups, info.asked,
                              workloads.try_emplace(info.cgroup, Workload{info}).first->second.processes);
            }
        }
    }
    for (auto &[cgroup, workload] : workloads) {
        if (!workload.processes.empty()) {
            found.workloads.push_back(std::move(workload));
        }
    }
    return found;
}

Result<size_t> end_processes(const Selection &selection, const ProcessFilter &filter) {
    Freezer freezer(TRY(agents_cgroups()).mount_point());
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    std::set<pid_t> ended;
    for (bool is_first = true;; is_first = false) {
        std::vector<std::string> left;
        pid_t hung = 0;
        for (Workload &workload : TRY(find_workloads(selection)).workloads) {
            if (filter) {
                TRY(filter(workload));
            }
            hung = std::max(hung, workload.hung);
            const auto is_new = [&](const Process &process) { return !ended.contains(process.pid); };
            // Freezing also stops the processes that are to stay, so it is done only if the others keep forking.
            if ((!filter || !is_first) && std::ranges::any_of(workload.processes, is_new)) {
                freezer.freeze(workload.info.cgroup);
            }
            for (const Process &process : workload.processes) {
                TRY(os::kill_in_cgroup(process.pid, process.cgroup));
                ended.insert(process.pid);
                left.push_back(std::to_string(process.pid));
            }
        }
        if (left.empty() && hung != 0) {
            return fail("{} processes ended, but process {} hangs and may be stale; end its whole workload",
                        ended.size(), hung);
        }
        if (left.empty()) {
            return ended.size();
        }
        if (std::chrono::steady_clock::now() > deadline) {
            return fail("these processes were killed but have not ended, perhaps because their storage hangs: {}",
                        joined(left, " "));
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
}

} // namespace bulkhead::cli
