// What the agent's threads tell the metrics endpoint.
#pragma once

#include <atomic>
#include <chrono>

namespace bulkhead::metrics {

struct Health {
    std::atomic<bool> is_attached = false; // and past the self-test
    std::atomic<bool> has_problems = true; // `status` names them
    std::atomic<std::chrono::steady_clock::time_point> heartbeat;
    std::atomic<bool> is_config_current = true, is_store_up = false;
    std::atomic<uint64_t> hooks, projects, edges;
    std::atomic<uint64_t> reloads, failed_reloads;
    std::atomic<uint64_t> unlogged, unstored, evicted;

    [[nodiscard]] bool is_alive() const {
        return is_attached && std::chrono::steady_clock::now() - heartbeat.load() < std::chrono::minutes(2);
    }
    [[nodiscard]] bool is_enforcing() const { return is_alive() && !has_problems; }
};

} // namespace bulkhead::metrics
