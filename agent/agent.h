// Owns the agent's parts, and gives each what it needs. agent.cpp has the loop, answers.cpp dispatches each request
// to the part that answers it, and status.cpp reports the agent's health.
#pragma once

#include "agent/access_recorder.h"
#include "agent/boot_files.h"
#include "agent/daemon.h"
#include "agent/kernel/enforcement.h"
#include "agent/machine_watcher.h"
#include "agent/metrics/endpoint.h"
#include "agent/recorder.h"
#include "agent/server/manual_bindings.h"
#include "agent/server/neighbour_queries.h"
#include "agent/server/permissions.h"
#include "agent/server/policy_queries.h"
#include "agent/server/sandbox_service.h"
#include "agent/server/workload_queries.h"
#include "agent/workloads/jobs.h"
#include "agent/workloads/pods.h"
#include "agent/workloads/sweeper.h"

namespace bulkhead::daemon {

class Agent {
  public:
    Agent(const Options &options, const policy::Settings &started_with, os::Cgroups &cgroups,
          kernel::Enforcement &kernel)
        : options_(options), started_with_(started_with), cgroups_(cgroups), kernel_(kernel) {}

    Agent(const Agent &) = delete;
    Agent &operator=(const Agent &) = delete;
    ~Agent();

    Result<> start();
    Result<> serve(const os::Fd &signals);

  private:
    struct Answers;

    void on_tick();
    void report_progress();
    void log_stall_changes();
    void exempt_own_pod();
    Result<> wait_for_sidecar();
    Result<api::Reply> answer(const Caller &caller, std::string_view line, bool may_wait);

    void publish_health();
    [[nodiscard]] std::vector<std::string> problems() const; // why some rule may not be enforced
    [[nodiscard]] std::vector<std::string> describe_stalls(bool is_for_root) const;
    [[nodiscard]] api::Status brief_status() const;
    [[nodiscard]] api::Status status(bool is_for_root) const;

    const Options &options_;
    const policy::Settings &started_with_;
    os::Cgroups &cgroups_;
    kernel::Enforcement &kernel_;

    maps::Registry registry_;
    maps::TreeStore trees_{kernel_.edges()};
    maps::Publisher publisher_{trees_, kernel_.edges(), kernel_.generations()};
    Sandboxes sandboxes_{cgroups_, kernel_.bindings(), kernel_.pinned_store(), trees_, registry_};
    ScheduledWorkloads scheduled_{kernel_.bindings(), kernel_.pinned_store(), trees_, registry_};
    Projects projects_{kernel_.locator(), kernel_.pinned_store(), publisher_, registry_, options_.paths};
    Configuration configuration_{projects_, cgroups_, options_.overrides(),
                                 [this] { return sandboxes_.match_other_cgroups(); }, options_.notice};

    Tickets tickets_;
    MachineWatcher machine_{kernel_.machine(), tickets_, options_.paths.state_directory};
    Jobs jobs_{cgroups_, kernel_.locator(), registry_, projects_, configuration_, scheduled_, tickets_};
    Sweeper sweeper_{cgroups_, sandboxes_, scheduled_};
    Pods pods_{cgroups_, kernel_.locator(), registry_, projects_, configuration_, scheduled_, options_.notice};
    kubernetes::Runtime runtime_{options_.nri_socket, pods_.events(), options_.notice};
    BootFiles boot_files_{options_, projects_};

    SandboxService sandbox_service_{cgroups_,  kernel_.bindings(), kernel_.locator(),     registry_,
                                    projects_, sandboxes_,         configuration_.names()};
    ManualBindings manual_bindings_{cgroups_, kernel_.bindings(), registry_, sandboxes_, scheduled_};
    PolicyQueries policy_queries_{cgroups_, kernel_.bindings(), registry_, projects_};
    NeighbourQueries neighbour_queries_{cgroups_,          kernel_.bindings(), kernel_.edges(),
                                        kernel_.machine(), registry_,          projects_};
    WorkloadQueries workload_queries_{cgroups_, kernel_.bindings(), registry_, projects_, sandboxes_};
    LaunchLog launch_log_{options_.notice};
    RateLimiter rate_limiter_;

    metrics::Health health_{};
    Recorder recorder_{options_.paths.state_directory, registry_, health_, options_.log, options_.notice};
    AccessRecorder access_recorder_{options_.paths.state_directory, registry_, health_, options_.notice};
    metrics::Endpoint endpoint_;
    Server server_;
    bool is_detached_ = false;
    uint64_t missed_runs_ = 0; // as of the last tick
    std::string own_pod_error_, state_warning_;
    std::vector<std::string> stalled_;
};

} // namespace bulkhead::daemon
