// Shares out the time of the agent's loop. A user whose requests have taken more than their share waits, and others go
// first.
#pragma once

#include "base/result.h"

#include <sys/types.h>

#include <chrono>
#include <map>

namespace bulkhead::daemon {

class RateLimiter {
  public:
    using Clock = std::chrono::steady_clock;

    // Pending while the user is over the share.
    Result<> admit(uid_t user, uint64_t percent, Clock::time_point now) const;
    void charge(uid_t user, uint64_t percent, Clock::time_point start, Clock::time_point end);

  private:
    std::map<uid_t, Clock::time_point> paid_at_; // when all that the user has taken will be within the share
};

} // namespace bulkhead::daemon
