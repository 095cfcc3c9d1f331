// What the agent's threads tell the metrics endpoint.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace bulkhead::metrics {

using Series = std::map<std::array<std::string, 3>, uint64_t>; // by project, reason and operation

struct Health {
    std::atomic<bool> is_attached = false; // and past the self-test
    std::atomic<bool> has_problems = true; // `status` names them
    using Time = std::atomic<std::chrono::steady_clock::time_point>;
    Time heartbeat; // of the main loop
    Time progress;  // of a load that holds the loop up
    std::atomic<bool> is_config_current = true, is_store_up = false;
    std::atomic<uint64_t> hooks, projects, edges;
    std::atomic<uint64_t> reloads, failed_reloads;
    std::atomic<uint64_t> unlogged, unstored, evicted;
    std::atomic<uint64_t> store_bytes, store_capacity;
    std::atomic<bool> is_access_store_up = true;
    std::atomic<uint64_t> access_store_bytes, access_store_capacity, evicted_accesses, damaged_access_stores;

    // A long reload is no reason for a restart, so is_alive() has the longer timeout.
    [[nodiscard]] bool is_alive() const { return is_within(heartbeat, timeout) || is_within(progress, timeout); }
    [[nodiscard]] bool is_enforcing() const { return is_within(heartbeat, std::chrono::seconds(20)) && !has_problems; }

    void set_stalled(const std::vector<std::string> &places) {
        const std::scoped_lock lock(mutex_);
        stalled_ = places;
    }
    [[nodiscard]] std::vector<std::string> stalled() const {
        const std::scoped_lock lock(mutex_);
        return stalled_;
    }

    void count_relayed(bool is_enforced, const Series::key_type &labels, uint64_t count) {
        const std::scoped_lock lock(mutex_);
        (is_enforced ? relay_denials_ : relay_audits_)[labels] += count;
    }
    [[nodiscard]] Series relayed(bool are_enforced) const {
        const std::scoped_lock lock(mutex_);
        return are_enforced ? relay_denials_ : relay_audits_;
    }

    void count_recorded(const std::map<std::string, uint64_t> &by_owner) {
        const std::scoped_lock lock(mutex_);
        for (const auto &[owner, count] : by_owner) {
            recorded_[owner] += count;
        }
    }
    [[nodiscard]] std::map<std::string, uint64_t> recorded() const {
        const std::scoped_lock lock(mutex_);
        return recorded_;
    }

  private:
    static constexpr auto timeout = std::chrono::minutes(2);

    [[nodiscard]] bool is_within(const Time &time, std::chrono::seconds limit) const {
        return is_attached && std::chrono::steady_clock::now() - time.load() < limit;
    }

    mutable std::mutex mutex_;
    std::vector<std::string> stalled_;
    Series relay_denials_, relay_audits_;
    std::map<std::string, uint64_t> recorded_;
};

} // namespace bulkhead::metrics
