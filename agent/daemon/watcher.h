// Notices when a declared path has come to lead somewhere else.
//
// Rules hold for names, so a file that is replaced or newly made needs nothing from the agent.
// What does is a new filesystem, which a bind mount could otherwise hide, and a changed symlink.
#pragma once

#include "agent/os/fd.h"
#include "agent/os/mounts.h"
#include "policy/config.h"
#include "policy/resolve.h"

#include <set>

namespace bulkhead::daemon {

class Watcher {
  public:
    static Result<Watcher> start(const policy::Config &config);

    [[nodiscard]] int mounts_fd() const { return mountinfo_.get(); } // reports POLLPRI

    // Each returns whether the projects must be anchored again.
    bool mounts_changed();
    bool paths_changed(); // looks at a bounded share of them on each call

  private:
    os::Fd mountinfo_;
    std::set<os::Mount> mounts_;
    std::vector<std::pair<std::string, policy::Resolved>> paths_;
    size_t next_ = 0;
};

} // namespace bulkhead::daemon
