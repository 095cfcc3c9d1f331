#include "agent/server/rate_limiter.h"

namespace bulkhead::daemon {

constexpr auto credit = std::chrono::milliseconds(500); // so that a few requests at once need not wait

Result<> RateLimiter::admit(uid_t user, uint64_t percent, Clock::time_point now) const {
    if (const auto paid = paid_at_.find(user); paid != paid_at_.end() && paid->second > now + credit) {
        return pending(fmt::format(
            "user {} is over the quota of {}% of the agent's time; it is quotas.time in agent.yaml", user, percent));
    }
    return {};
}

void RateLimiter::charge(uid_t user, uint64_t percent, Clock::time_point start, Clock::time_point end) {
    std::erase_if(paid_at_, [&](const auto &each) { return each.second < start; });
    paid_at_.try_emplace(user, start).first->second += (end - start) * 100 / static_cast<Clock::rep>(percent);
}

} // namespace bulkhead::daemon
