// Who may ask the agent for what, and how often.
#pragma once

#include "agent/projects/configuration.h"
#include "agent/server/server.h"
#include "api/protocol.h"

#include <chrono>
#include <map>

namespace bulkhead::daemon {

// Who sent a request: its credentials as of its connection, and its binding as of now.
struct Requester {
    Caller caller;
    maps::Peer peer;
    bool may_wait = false; // for an answer that is pending

    [[nodiscard]] bool is_administrator() const { return caller.credentials.uid == 0 && !peer.is_confined(); }
};

// Every request passes this before anything answers it.
Result<> check_permission(const Requester &requester, const api::Request &request, const policy::Settings &settings,
                          const os::Cgroups &cgroups, NameService &names);

// The project that the requester would be in after asking for `name`: that one, or with no name its own. Null for none.
Result<const policy::Project *> project_for(const Requester &requester, const std::string &name,
                                            const maps::Registry &registry, Configuration &configuration);

// Shares out the time of the agent's loop. A user whose requests have taken more than their share waits.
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
