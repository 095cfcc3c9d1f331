// The workloads whose cgroups a scheduler or a runtime makes, and the agent binds: jobs, steps, pods and containers.
#pragma once

#include "agent/maps/tree_store.h"
#include "agent/workloads/record.h"

#include <deque>

namespace bulkhead::daemon {

struct NewScheduled {
    uint32_t project = 0;
    uint32_t flags = 0; // bh_flag
    maps::Workload workload;
    compile::Tree tree;       // of the last of the workload's sets
    bool has_sandbox = false; // the tree is a sandbox's. With BH_GRANTS it has grants instead

    void grant(const compile::Location &location, const std::string &path, const policy::Rule &rule);
};

class ScheduledWorkloads {
  public:
    struct Running {
        std::string path;
        bh_binding binding;
    };

    // Adopts the previous agent's workloads, whose trees Sandboxes has adopted.
    ScheduledWorkloads(maps::Bindings &bindings, maps::PinnedStore &pinned_store, maps::TreeStore &trees,
                       maps::Registry &registry);

    // Replaces what an earlier call tied to the cgroup.
    Result<> bind(const os::Cgroup &cgroup, const NewScheduled &scheduled);

    [[nodiscard]] bool contains(uint64_t cgroup) const { return running_.contains(cgroup); }
    [[nodiscard]] const std::map<uint64_t, Running> &running() const { return running_; }
    [[nodiscard]] bh_binding binding_of(uint64_t cgroup) const; // empty if it is none of these
    void on_tick();

  private:
    struct Retired {
        std::chrono::steady_clock::time_point since;
        uint64_t cgroup; // 0 where only the tree was replaced
        uint32_t rules;
    };

    maps::Bindings &bindings_;
    maps::PinnedStore &pinned_store_;
    maps::TreeStore &trees_;
    maps::Registry &registry_;
    std::map<uint64_t, Running> running_;
    std::deque<Retired> retired_; // a program may still walk the tree, and the ring hold denials
};

} // namespace bulkhead::daemon
