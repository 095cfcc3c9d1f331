// Kubernetes' pods. A pod's cgroup is bound for ownership, which confines the runtime as it sets containers
// up, and each container's to the project's rules before its program starts.
#pragma once

#include "agent/projects/configuration.h"
#include "agent/workloads/scheduled.h"
#include "api/protocol.h"
#include "plugins/kubernetes/plugin.h"

namespace bulkhead::daemon {

class Pods {
  public:
    Pods(const os::Cgroups &cgroups, maps::Locator &locator, const maps::Registry &registry, Projects &projects,
         Configuration &configuration, ScheduledWorkloads &scheduled, Notice notice)
        : cgroups_(cgroups), locator_(locator), registry_(registry), projects_(projects), configuration_(configuration),
          scheduled_(scheduled), notice_(std::move(notice)) {}

    // Exempts the agent's own pod, which lies in a guarded cgroup.
    Result<> release_agent();

    // What the runtime's events do.
    kubernetes::Events events();

    void follow_configuration(); // binds every pod anew, if the configuration has changed
    void on_tick();

    // Each running container that could not be bound, and why.
    [[nodiscard]] std::vector<std::string> problems() const;
    [[nodiscard]] api::PodList list() const;

  private:
    struct Running {
        kubernetes::Container container;
        std::optional<policy::Entries> rules; // the project's, when the container was last bound to them
    };

    void on_inventory(const std::vector<kubernetes::Pod> &pods, const std::vector<kubernetes::Container> &containers);
    Result<> without_details(const kubernetes::Pod &pod, Result<> outcome) const;
    void bind_all();
    void guard_pods_beside(const std::string &pod_cgroup);
    [[nodiscard]] kubernetes::Container with_process(const kubernetes::Pod &pod, kubernetes::Container container) const;
    void deny_everything(const kubernetes::Pod &pod, const kubernetes::Container &container, uint32_t project);
    Result<uint32_t> bind_pod(const kubernetes::Pod &pod, bool is_new);
    Result<> guard_without_pod_cgroup(const kubernetes::Pod &pod, const kubernetes::Container &container,
                                      NewScheduled bound);
    Result<> bind_container(const kubernetes::Pod &pod, uint32_t project, Running &running, bool is_waiting);
    Result<> on_container(const kubernetes::Pod &pod, const kubernetes::Container &container, bool is_waiting);
    [[nodiscard]] bool is_alive(const kubernetes::Container &container) const;

    const os::Cgroups &cgroups_;
    maps::Locator &locator_;
    const maps::Registry &registry_;
    Projects &projects_;
    Configuration &configuration_;
    ScheduledWorkloads &scheduled_;
    Notice notice_;
    std::map<std::string, kubernetes::Pod> pods_; // by id
    std::map<std::string, Running> containers_;
    std::vector<std::string> unbound_;
    std::map<std::string, std::string> unguarded_tops_; // with the cause
    uint64_t bound_at_ = 0;                             // the count of reloads when all pods were last bound
};

} // namespace bulkhead::daemon
