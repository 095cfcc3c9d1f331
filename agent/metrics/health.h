// What the agent's threads tell the metrics endpoint.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <vector>

namespace bulkhead::metrics {

struct Health {
    std::atomic<bool> is_attached = false; // and past the self-test
    std::atomic<bool> has_problems = true; // `status` names them
    std::atomic<std::chrono::steady_clock::time_point> heartbeat;
    std::atomic<bool> is_config_current = true, is_store_up = false;
    std::atomic<uint64_t> hooks, projects, edges;
    std::atomic<uint64_t> reloads, failed_reloads;
    std::atomic<uint64_t> unlogged, unstored, evicted;

    // A long reload is no reason for a restart, so this is the more patient.
    [[nodiscard]] bool is_alive() const { return has_run_within(std::chrono::minutes(2)); }
    [[nodiscard]] bool is_enforcing() const { return has_run_within(std::chrono::seconds(20)) && !has_problems; }

    void set_stalled(const std::vector<std::string> &places) {
        const std::scoped_lock lock(mutex_);
        stalled_ = places;
    }
    [[nodiscard]] std::vector<std::string> stalled() const {
        const std::scoped_lock lock(mutex_);
        return stalled_;
    }

  private:
    [[nodiscard]] bool has_run_within(std::chrono::seconds time) const {
        return is_attached && std::chrono::steady_clock::now() - heartbeat.load() < time;
    }

    mutable std::mutex mutex_;
    std::vector<std::string> stalled_;
};

} // namespace bulkhead::metrics
