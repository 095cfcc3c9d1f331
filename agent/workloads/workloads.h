// The cgroups that a scheduler or a runtime makes and the agent binds: jobs, steps, pods and containers.
#pragma once

#include "agent/audit/names.h"
#include "agent/maps/tree_store.h"
#include "base/cgroups.h"
#include "policy/decision/rules.h"

#include <chrono>
#include <deque>

namespace bulkhead::daemon {

struct NewWorkload {
    uint32_t project = 0;
    uint32_t flags = 0; // bh_flag
    audit::SandboxLabels labels;
    kernel::Tree grants; // for BH_GRANTS

    void grant(const kernel::Location &location, const std::string &path, const policy::Rule &rule);
};

class Workloads {
  public:
    struct Workload {
        std::string path;
        bh_binding binding;
    };

    // Adopts those of the previous agent, whose trees Sandboxes has adopted.
    Workloads(const kernel::Programs &programs, kernel::TreeStore &trees, audit::Labels &labels);

    // Replaces what an earlier call tied to the cgroup.
    Result<> bind(const os::Cgroup &cgroup, const NewWorkload &workload);

    [[nodiscard]] bool contains(uint64_t cgroup) const { return running_.contains(cgroup); }
    [[nodiscard]] const std::map<uint64_t, Workload> &running() const { return running_; }
    void on_tick();

  private:
    struct Retired {
        std::chrono::steady_clock::time_point since;
        uint64_t cgroup; // 0 where only the tree was replaced
        uint32_t rules;
    };

    const kernel::Programs *programs_;
    kernel::TreeStore *trees_;
    audit::Labels *labels_;
    std::map<uint64_t, Workload> running_;
    std::deque<Retired> retired_; // a program may still walk the tree, and the ring hold denials
};

} // namespace bulkhead::daemon
