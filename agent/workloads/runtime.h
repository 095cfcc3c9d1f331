// The agent's place on a Kubernetes node: in the node's namespaces, and connected to its container runtime.
#pragma once

#include "plugins/kubernetes/plugin.h"

namespace bulkhead::kubernetes {

// Leaves a pod's own cgroup and UTS namespaces for the node's. Call it before any thread starts.
Result<> join_node_namespaces();

class Runtime {
  public:
    // With no socket, it never connects and has no problem.
    Runtime(std::string socket, Events events, Notice notice)
        : socket_(std::move(socket)), events_(std::move(events)), notice_(std::move(notice)) {}

    [[nodiscard]] int fd() const { return plugin_ ? plugin_->fd() : -1; }
    void on_readable();
    void on_tick(); // connects, if it must

    [[nodiscard]] std::optional<std::string> problem() const;

  private:
    void disconnect(const Error &error);

    std::string socket_;
    Events events_;
    Notice notice_;
    std::optional<Plugin> plugin_;
    std::string error_;
};

} // namespace bulkhead::kubernetes
