// Takes recorded accesses from their ring to their store, on a thread of its own. While the store fails they stay in
// the ring, and the kernel counts those that find no room there.
#pragma once

#include "agent/kernel/access_ring.h"
#include "agent/maps/registry.h"
#include "agent/metrics/health.h"
#include "denials/access_store.h"

#include <condition_variable>
#include <thread>

namespace bulkhead::daemon {

class AccessRecorder {
  public:
    AccessRecorder(const std::string &state_directory, const maps::Registry &registry, metrics::Health &health,
                   Notice notice)
        : path_(denials::access_store_path(state_directory)), registry_(registry), health_(health),
          notice_(std::move(notice)) {}

    Result<> open(const kernel::Programs &programs); // before they are attached
    void start();                                    // once the registry knows the recorded paths
    void set_retention(const policy::Retention &retention);

    // Succeeds once they are stored. A repeat does no harm, so the error may be a pending one.
    Result<> add(std::vector<denials::Access> accesses);

    // Waits, for no longer than this, until every event so far is stored.
    void catch_up(std::chrono::milliseconds timeout) const;

    [[nodiscard]] std::string store_error() const;

  private:
    void work(const std::stop_token &stop);
    void wait(bool for_ring, std::chrono::milliseconds timeout) const;
    Result<bool> record(); // whether more waits
    Result<> store(std::vector<denials::Access> &batch);
    Result<bool> trim();
    void set_store_health(const Result<bool> &result);

    std::string path_;
    const maps::Registry &registry_;
    metrics::Health &health_;
    Notice notice_;

    mutable std::mutex mutex_; // for the next four
    mutable std::condition_variable is_stored_;
    std::vector<denials::Access> added_;
    policy::Retention retention_;
    std::string store_error_;

    kernel::AccessRing ring_;
    os::Fd waker_;
    std::optional<denials::AccessWriter> store_;
    int64_t unknown_losses_ = 0; // with a damaged store
    std::jthread thread_;        // last, so that it ends first
};

} // namespace bulkhead::daemon
