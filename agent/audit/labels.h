// The words for the kernel's numbers. The agent's main thread writes them; any thread reads.
#pragma once

#include "bpf/shared.h"

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace bulkhead::audit {

std::string_view reason_name(unsigned reason);
std::string_view operation_name(unsigned operation);

using Origins = std::vector<std::string>; // of a rule set's rules, by index

struct SandboxLabels {
    std::string session;
    std::vector<Origins> sets; // the outermost sandbox's first
};

class Labels {
  public:
    void set_project(uint32_t id, std::string name, Origins origins);
    void set_sandbox(uint64_t cgroup, SandboxLabels labels);
    void forget_sandbox(uint64_t cgroup);

    // Each is empty where there is none.
    [[nodiscard]] std::string project(uint32_t id) const;
    [[nodiscard]] SandboxLabels sandbox(uint64_t cgroup) const;
    [[nodiscard]] std::string session(uint64_t cgroup) const;
    [[nodiscard]] std::string rule(const bh_event &event) const;

  private:
    mutable std::mutex mutex_;
    std::map<uint32_t, std::pair<std::string, Origins>> projects_;
    std::map<uint64_t, SandboxLabels> sandboxes_;
};

} // namespace bulkhead::audit
