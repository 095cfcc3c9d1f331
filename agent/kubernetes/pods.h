// Kubernetes' pods. A pod's cgroup is bound for ownership, which holds the runtime as it sets containers
// up, and each container's to the project's rules before its program starts.
#pragma once

#include "agent/kubernetes/plugin.h"
#include "agent/projects/configuration.h"
#include "agent/workloads/workloads.h"

namespace bulkhead::daemon {

// Leaves a pod's own cgroup and UTS namespaces for the node's. Call it before any thread starts.
Result<> join_node_namespaces();

class Pods {
  public:
    struct Parts {
        const Options &options;
        const kernel::Programs &programs;
        const os::Cgroups &cgroups;
        Projects &projects;
        Workloads &workloads;
        Configuration &configuration;
        const audit::Labels &labels;
        const metrics::Health &health;
    };

    explicit Pods(const Parts &parts) : parts_(parts) {}

    // The agent's own pod lies beneath the guard.
    Result<> release_agent() const;

    [[nodiscard]] int fd() const { return plugin_ ? plugin_->fd() : -1; }
    void on_readable();
    void on_tick();
    void follow_reload();

    // Why some pod may lack its project or its rules.
    [[nodiscard]] std::vector<std::string> problems() const;

  private:
    struct Running {
        kubernetes::Container container;
        std::optional<policy::Entries> rules; // the project's, when the container was last bound to them
    };

    void adopt_all();
    void disconnect(const Error &error);
    Result<uint32_t> bind_pod(const kubernetes::Pod &pod, bool is_new);
    Result<> bind_container(const kubernetes::Pod &pod, uint32_t project, Running &running, bool is_waiting);
    Result<> on_container(const kubernetes::Pod &pod, const kubernetes::Container &container, bool is_waiting);

    Parts parts_;
    std::optional<kubernetes::Plugin> plugin_;
    std::string connection_error_;
    std::map<std::string, kubernetes::Pod> pods_; // by id
    std::map<std::string, Running> containers_;
    std::vector<std::string> unbound_; // each running container that could not be bound, and why
    uint64_t reloads_followed_ = 0;
};

} // namespace bulkhead::daemon
