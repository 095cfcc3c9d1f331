// What the kernel's numbers stand for: projects, rules and workloads. The agent's main thread writes; any thread reads.
#pragma once

#include "compile/compile.h"
#include "policy/decision/subject.h"

#include <memory>
#include <mutex>
#include <set>

namespace bulkhead::maps {

struct NumberedRule {
    std::string origin, path;
    unsigned rights = 0;
};

// A sandbox, a job, a step, a pod or a container.
struct Workload {
    std::string session, job, name_space, pod, container;
    // A step's or a container's grants, and then each sandbox's rules, the outermost first. A rule's number is its
    // index.
    std::vector<std::vector<NumberedRule>> sets;
    policy::OwnMounts mounts;
    bool has_relay = false;
};

class Registry {
  public:
    void set_project(uint32_t id, std::string name);
    // Takes the rules that it does not know yet out of `origins`, or with `replaces` all of them.
    void add_rules(compile::RuleOrigins &origins, bool replaces);
    void add_recorded(const std::map<uint32_t, site::Recorded> &paths);
    void set_workload(uint64_t cgroup, Workload workload);
    void forget_workload(uint64_t cgroup);

    // Each is empty where there is none.
    [[nodiscard]] std::string project(uint32_t id) const;
    [[nodiscard]] std::shared_ptr<const Workload> workload(uint64_t cgroup) const;
    [[nodiscard]] std::string rule(const bh_event &event) const;
    [[nodiscard]] site::Recorded recorded(uint32_t number) const;
    [[nodiscard]] std::set<std::string> projects_recording_within(const std::string &directory) const;

    [[nodiscard]] bool has_workload(uint64_t cgroup) const;

  private:
    mutable std::mutex mutex_;
    std::map<uint32_t, std::string> projects_;
    compile::RuleOrigins project_rules_;
    std::map<uint32_t, site::Recorded> recorded_; // with those of earlier generations, whose events may still wait
    std::map<uint64_t, std::shared_ptr<const Workload>> workloads_;
};

} // namespace bulkhead::maps
