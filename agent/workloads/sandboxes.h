// The cgroups that the agent makes for `bulkhead run`, from their start to their removal.
#pragma once

#include "agent/maps/tree_store.h"
#include "agent/workloads/quota_tracker.h"
#include "agent/workloads/record.h"

#include <deque>

namespace bulkhead::daemon {

struct NewSandbox {
    uint32_t project = 0;
    std::string session;
    std::optional<compile::Tree> tree; // none where the project's rules stand alone
    std::vector<maps::NumberedRule> rules;
    std::optional<policy::OwnMounts> mounts; // none where it could not mount, and sees what its parent does
    std::optional<uid_t> quota_uid;
    policy::Quotas quotas;
    compile::Patterns patterns; // until they go into the tree
    uint32_t flags = 0;         // bh_flag
    bool has_relay = false;
};

class Sandboxes {
  public:
    // Adopts the previous agent's sandboxes, and the trees of every binding.
    Sandboxes(os::Cgroups &cgroups, maps::Bindings &bindings, maps::PinnedStore &pinned_store, maps::TreeStore &trees,
              maps::Registry &registry);

    // The new cgroup lies beneath the process's own, so that its job's limits and clean-up hold.
    Result<> start(const os::Cgroup &parent, pid_t pid, const NewSandbox &sandbox);

    // Matches the cgroup patterns against every cgroup but a sandbox's, whose name must give its user no rights.
    Result<> match_other_cgroups();
    // Binds the matched cgroups that found no room, if there is some now. Call it often: it limits its own rate.
    void retry_overflowed();

    // Whose quotas a sandbox in that cgroup counts against: a nested sandbox is charged like its parent.
    [[nodiscard]] std::optional<uid_t> quota_uid_in(uint64_t cgroup, std::optional<uid_t> caller) const;
    [[nodiscard]] QuotaTracker &quotas() { return quotas_; }

    [[nodiscard]] bool contains(uint64_t cgroup) const { return running_.contains(cgroup); }
    // A launcher has the rights of the unconfined process that it was, but for its choice of project.
    [[nodiscard]] bool is_launcher(uint64_t cgroup) const {
        return contains(cgroup) && running_.at(cgroup).is_launcher;
    }
    // Empty unless it is a sandbox that was started in `parent`, or in the cgroup for its user's grants beneath that.
    [[nodiscard]] std::string path_of(uint64_t cgroup, uint64_t parent) const;
    [[nodiscard]] int events_fd() const { return inotify_.get(); }
    void on_events();
    void on_tick();

    // Has `listener` called with the path of each cgroup that is removed.
    void on_removal(std::function<void(const std::string &)> listener) { listener_ = std::move(listener); }

  private:
    struct Sandbox {
        std::string path;
        uint32_t rules = 0;
        uint64_t parent = 0;
        std::optional<QuotaTracker::Charge> charge;
        bool is_launcher = false;
        int watch = -1;
    };

    void track(uint64_t cgroup, Sandbox sandbox);
    Result<> enter(const os::Cgroup &cgroup, pid_t pid, const NewSandbox &wanted, const Record &record);
    Result<> for_other_cgroups(const std::function<Result<>(const os::Cgroup &)> &visit) const;
    void remove_if_empty(uint64_t cgroup);

    os::Cgroups &cgroups_;
    maps::Bindings &bindings_;
    maps::PinnedStore &pinned_store_;
    maps::TreeStore &trees_;
    maps::Registry &registry_;
    std::function<void(const std::string &)> listener_ = [](const std::string &) {};
    os::Fd inotify_;
    QuotaTracker quotas_;
    std::chrono::steady_clock::time_point next_retry_;
    std::map<uint64_t, Sandbox> running_;
    std::map<int, uint64_t> watched_;
    std::deque<std::pair<std::chrono::steady_clock::time_point, uint64_t>> ended_;
};

} // namespace bulkhead::daemon
