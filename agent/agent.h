// Owns the agent's parts, and gives each what it needs. agent.cpp has the loop, answers.cpp the way from a request to
// the part that answers it, and status.cpp the agent's word on itself.
#pragma once

#include "agent/daemon.h"
#include "agent/kernel/enforcement.h"
#include "agent/kubernetes/pods.h"
#include "agent/kubernetes/runtime.h"
#include "agent/metrics/endpoint.h"
#include "agent/recorder.h"
#include "agent/requests/census.h"
#include "agent/requests/launch_log.h"
#include "agent/requests/launches.h"
#include "agent/requests/manual_bindings.h"
#include "agent/requests/questions.h"
#include "agent/requests/turns.h"
#include "agent/slurm/jobs.h"
#include "agent/slurm/sweeper.h"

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
    void show_life();
    void follow_stalls();
    void release_own_pod();
    Result<control::Reply> answer(const control::Caller &caller, std::string_view line, bool may_wait);

    void publish_health();
    [[nodiscard]] std::vector<std::string> problems() const; // why some rule may not be enforced
    [[nodiscard]] std::vector<std::string> describe_stalls(bool is_for_root) const;
    [[nodiscard]] control::Status brief_status() const;
    [[nodiscard]] control::Status status(bool is_for_root) const;

    const Options &options_;
    const policy::Settings &started_with_;
    os::Cgroups &cgroups_;
    kernel::Enforcement &kernel_;

    maps::Registry registry_;
    maps::TreeStore trees_{kernel_.edges()};
    maps::Publisher publisher_{trees_, kernel_.edges(), kernel_.generations()};
    Sandboxes sandboxes_{cgroups_, kernel_.bindings(), kernel_.handover(), trees_, registry_};
    ScheduledWorkloads scheduled_{kernel_.bindings(), kernel_.handover(), trees_, registry_};
    Projects projects_{kernel_.locator(), kernel_.handover(), publisher_, registry_, options_.paths};
    Configuration configuration_{projects_, cgroups_, options_.overrides(),
                                 [this] { return sandboxes_.match_other_cgroups(); }, options_.notice};

    Jobs jobs_{cgroups_, kernel_.locator(), registry_, projects_, configuration_, scheduled_};
    Sweeper sweeper_{cgroups_, sandboxes_, scheduled_};
    Pods pods_{cgroups_, kernel_.locator(), registry_, projects_, configuration_, scheduled_, options_.notice};
    kubernetes::Runtime runtime_{options_.nri_socket, pods_.events(), options_.notice};

    Launches launches_{cgroups_, kernel_.bindings(), kernel_.locator(), registry_, projects_, sandboxes_};
    ManualBindings manual_bindings_{cgroups_, kernel_.bindings(), registry_, sandboxes_, scheduled_};
    Questions questions_{cgroups_, kernel_.bindings(), registry_, projects_};
    Census census_{cgroups_, kernel_.bindings(), registry_, projects_, sandboxes_};
    LaunchLog launch_log_{options_.notice};
    Turns turns_;

    metrics::Health health_{};
    Recorder recorder_{options_.paths.state_directory, registry_, health_, options_.log, options_.notice};
    metrics::Endpoint endpoint_;
    control::Server server_;
    bool is_detached_ = false;
    uint64_t missed_runs_ = 0; // as of the last tick
    std::string own_pod_error_, state_warning_;
    std::vector<std::string> stalled_;
};

} // namespace bulkhead::daemon
