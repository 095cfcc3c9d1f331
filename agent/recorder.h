// Takes events from the ring to the store and the log, on a thread of its own: a slow disk or a
// slow reader must not stall the agent.
#pragma once

#include "agent/audit/store.h"
#include "agent/daemon.h"
#include "agent/kernel/denials.h"
#include "agent/metrics/health.h"

#include <optional>
#include <thread>

namespace bulkhead::daemon {

class Recorder {
  public:
    Recorder(const Options &options, const audit::Labels &labels, metrics::Health &health)
        : options_(options), labels_(labels), health_(health) {}

    Result<> start(const kernel::Programs &programs);
    void set_retention(const policy::Retention &retention);

    // Waits, for no longer than this, until every event so far is recorded.
    void catch_up(std::chrono::milliseconds patience) const;

    [[nodiscard]] std::string store_error() const;

  private:
    void work(const std::stop_token &stop);
    void record();
    Result<> store_batch();
    Result<> trim();
    void note_store(const Result<> &result);

    const Options &options_;
    const audit::Labels &labels_;
    metrics::Health &health_;

    mutable std::mutex mutex_; // for the next two
    policy::Retention retention_;
    std::string store_error_;
    std::atomic<bool> is_busy_ = false;

    std::unique_ptr<kernel::EventReader> reader_;
    std::optional<audit::StoreWriter> store_;
    std::vector<audit::Denial> batch_;
    std::jthread thread_; // last, so that it ends first
};

} // namespace bulkhead::daemon
