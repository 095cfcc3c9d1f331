// The words for the kernel's numbers. The agent's main thread writes them; any thread reads.
#pragma once

#include "bpf/shared.h"

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

namespace bulkhead::audit {

std::string_view operation_name(unsigned operation);

using RuleLabel = std::tuple<std::string, std::string, unsigned>; // origin, path and rights

// Of a sandbox, a job or a pod. The first set of the last two is their grants.
struct SandboxLabels {
    std::string session, job;
    std::vector<std::vector<RuleLabel>> sets; // the outermost sandbox's first; a rule's number is its index
    std::string name_space, pod, container;
};

class Labels {
  public:
    void set_project(uint32_t id, std::string name);
    // Returns a number that depends on the path alone, so an event keeps its meaning across reloads
    // and restarts, and projects with the same rules have the same tree.
    uint32_t add_project_rule(uint32_t project, const std::string &path, const std::string &origin);
    uint32_t add_preset_rule(const std::string &origin) { return add_project_rule(0, origin, origin); }
    void set_sandbox(uint64_t cgroup, SandboxLabels labels);
    void forget_sandbox(uint64_t cgroup);

    // Each is empty where there is none.
    [[nodiscard]] std::string project(uint32_t id) const;
    [[nodiscard]] std::shared_ptr<const SandboxLabels> sandbox(uint64_t cgroup) const;
    [[nodiscard]] std::string rule(const bh_event &event) const;

    [[nodiscard]] bool has_sandbox(uint64_t cgroup) const;

  private:
    mutable std::mutex mutex_;
    std::map<uint32_t, std::string> projects_;
    std::map<std::pair<uint32_t, uint32_t>, std::string> project_rules_;
    std::map<uint64_t, std::shared_ptr<const SandboxLabels>> sandboxes_;
};

} // namespace bulkhead::audit
