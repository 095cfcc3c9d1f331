// Takes events from the ring to the store and the log, on a thread of its own: a slow disk or a
// slow reader must not stall the agent.
#pragma once

#include "agent/kernel/monitoring.h"
#include "agent/metrics/health.h"
#include "agent/store_file.h"
#include "denials/store.h"

#include <optional>
#include <thread>

namespace bulkhead::daemon {

class Recorder {
  public:
    Recorder(const std::string &state_directory, const maps::Registry &registry, metrics::Health &health,
             denials::Log log, Notice notice)
        : file_(denials::store_path(state_directory), "denials", std::move(notice)), registry_(registry),
          health_(health), log_(std::move(log)) {}

    Result<> start(const kernel::Programs &programs);
    void set_retention(const policy::Retention &retention) { file_.set_retention(retention); }
    void set_report(denials::AgentReport report);

    void add(std::vector<denials::Denial> denials); // of a relay, which the kernel neither sees nor counts

    // Waits, for no longer than this, until every event so far is recorded.
    void catch_up(std::chrono::milliseconds timeout) const;

    [[nodiscard]] std::string store_error() const { return file_.error(); }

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

    StoreFile file_;
    const maps::Registry &registry_;
    metrics::Health &health_;
    denials::Log log_;

    mutable std::mutex mutex_; // for the next two
    std::vector<denials::Denial> added_;
    denials::AgentReport report_;
    std::atomic<bool> is_busy_ = false;

    std::unique_ptr<kernel::EventReader> reader_;
    std::optional<denials::StoreWriter> store_;
    std::vector<denials::Denial> batch_;
    denials::AgentReport written_report_;
    std::chrono::steady_clock::time_point next_report_;
    std::jthread thread_; // last, so that it ends first
};

} // namespace bulkhead::daemon
