// Takes events from the ring to the store and the log, on a thread of its own: a slow disk or a
// slow reader must not stall the agent.
#pragma once

#include "agent/kernel/monitoring.h"
#include "agent/metrics/health.h"
#include "denials/store.h"

#include <optional>
#include <thread>

namespace bulkhead::daemon {

class Recorder {
  public:
    Recorder(std::string state_directory, const maps::Registry &registry, metrics::Health &health, denials::Log log,
             Notice notice)
        : state_directory_(std::move(state_directory)), registry_(registry), health_(health), log_(std::move(log)),
          notice_(std::move(notice)) {}

    Result<> start(const kernel::Programs &programs);
    void set_retention(const policy::Retention &retention);
    void set_report(denials::AgentReport report);

    void add(std::vector<denials::Denial> denials); // of a relay, which the kernel neither sees nor counts

    // Waits, for no longer than this, until every event so far is recorded.
    void catch_up(std::chrono::milliseconds timeout) const;

    [[nodiscard]] std::string store_error() const;

  private:
    void work(const std::stop_token &stop);
    [[nodiscard]] bool has_added() const;
    void record();
    Result<> open_store();
    Result<> store_batch();
    Result<> trim();
    void check_store();
    void write_report();
    void set_store_health(const Result<> &result);

    std::string state_directory_;
    const maps::Registry &registry_;
    metrics::Health &health_;
    denials::Log log_;
    Notice notice_;

    mutable std::mutex mutex_; // for the next four
    std::vector<denials::Denial> added_;
    policy::Retention retention_;
    denials::AgentReport report_;
    std::string store_error_;
    std::atomic<bool> is_busy_ = false;

    std::unique_ptr<kernel::EventReader> reader_;
    std::optional<denials::StoreWriter> store_;
    std::vector<denials::Denial> batch_;
    denials::AgentReport written_report_;
    std::chrono::steady_clock::time_point next_report_;
    std::jthread thread_; // last, so that it ends first
};

} // namespace bulkhead::daemon
