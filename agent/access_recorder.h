// Takes recorded accesses from their ring to their store, on a thread of its own. While the store fails they stay in
// the ring, and the kernel counts those that find no room there.
#pragma once

#include "agent/kernel/access_ring.h"
#include "agent/maps/registry.h"
#include "agent/metrics/health.h"
#include "agent/store_file.h"
#include "denials/access_store.h"

#include <condition_variable>
#include <set>
#include <thread>

namespace bulkhead::daemon {

class AccessRecorder {
  public:
    AccessRecorder(const std::string &state_directory, const maps::Registry &registry, metrics::Health &health,
                   Notice notice)
        : file_(denials::access_store_path(state_directory), "accesses", std::move(notice)), registry_(registry),
          health_(health) {}

    Result<> open(const kernel::Programs &programs); // before they are attached
    void start();                                    // once the registry knows the recorded paths
    void set_retention(const policy::Retention &retention) { file_.set_retention(retention); }

    // Is pending until they are stored. Call it again with the same number for the request once stored_fd() is
    // readable.
    Result<> add(uint64_t request, std::vector<denials::Access> accesses);
    [[nodiscard]] int stored_fd() const { return stored_signal_.get(); } // an eventfd

    // Waits, for no longer than this, until every event so far is stored.
    void catch_up(std::chrono::milliseconds timeout) const;

    [[nodiscard]] std::string store_error() const { return file_.error(); }

  private:
    void work(const std::stop_token &stop);
    void wait(bool for_ring, std::chrono::milliseconds timeout) const;
    Result<bool> record(); // whether more waits
    Result<> store(std::vector<denials::Access> &batch);
    Result<bool> trim();
    void set_store_health(const Result<> &result);

    StoreFile file_;
    const maps::Registry &registry_;
    metrics::Health &health_;

    mutable std::mutex mutex_; // for the next three
    mutable std::condition_variable is_stored_;
    std::map<uint64_t, std::vector<denials::Access>> added_; // by request, until they are stored
    std::set<uint64_t> stored_requests_;

    kernel::AccessRing ring_;
    os::Fd waker_, stored_signal_;
    std::optional<denials::AccessWriter> store_;
    int64_t unknown_losses_ = 0; // with a damaged store
    std::jthread thread_;        // last, so that it ends first
};

} // namespace bulkhead::daemon
