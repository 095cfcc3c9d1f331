// Repeats in the agent's log what launchers tell their users. Any user can write here, so it is rationed.
#pragma once

#include "agent/server/server.h"

namespace bulkhead::daemon {

class LaunchLog {
  public:
    explicit LaunchLog(Notice notice) : notice_(std::move(notice)) {}

    void add(const Caller &caller, std::string_view line);

  private:
    Notice notice_;
    std::chrono::steady_clock::time_point window_end_;
    std::map<uid_t, unsigned> lines_in_window_;
};

} // namespace bulkhead::daemon
