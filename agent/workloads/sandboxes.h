// The cgroups that the agent makes for `bulkhead run`, from their start to their removal.
#pragma once

#include "agent/audit/names.h"
#include "agent/maps/tree_store.h"
#include "base/cgroups.h"

#include <chrono>
#include <deque>
#include <optional>

namespace bulkhead::daemon {

struct NewSandbox {
    uint32_t project = 0;
    std::string session;
    std::optional<kernel::Tree> rules;
    std::vector<audit::RuleLabel> labels;
};

class Sandboxes {
  public:
    // Adopts those of the previous agent.
    Sandboxes(const kernel::Programs &programs, kernel::TreeStore &trees, audit::Labels &labels, os::Cgroups cgroups);

    // The new cgroup lies beneath the process's own, so that its job's limits and clean-up hold.
    Result<> start(const os::Cgroup &parent, pid_t pid, const NewSandbox &sandbox);

    [[nodiscard]] bool contains(uint64_t cgroup) const { return running_.contains(cgroup); }
    [[nodiscard]] int events_fd() const { return inotify_.get(); }
    void on_events();
    void on_tick();

  private:
    struct Sandbox {
        std::string path;
        uint32_t rules = 0;
        uint64_t parent = 0;
        int watch = -1;
    };

    void track(uint64_t cgroup, Sandbox sandbox);
    Result<> enter(const os::Cgroup &cgroup, pid_t pid, uint32_t project, const audit::SandboxLabels &labels);
    void remove_if_empty(uint64_t cgroup);

    const kernel::Programs *programs_;
    kernel::TreeStore *trees_;
    audit::Labels *labels_;
    os::Cgroups cgroups_;
    os::Fd inotify_;
    std::map<uint64_t, Sandbox> running_;
    std::map<int, uint64_t> watched_;
    std::deque<std::pair<std::chrono::steady_clock::time_point, uint64_t>> ended_;
};

} // namespace bulkhead::daemon
