// Notices when a declared path has come to lead somewhere else.
//
// Rules hold for names, so a file that is replaced or newly made needs nothing from the agent.
// What does is a new filesystem, which a bind mount could otherwise hide, and a changed symlink.
#pragma once

#include "base/fd.h"
#include "base/mounts.h"
#include "policy/folder/site.h"

#include <set>

namespace bulkhead::daemon {

class Watcher {
  public:
    static Result<Watcher> start();

    [[nodiscard]] int mounts_fd() const { return mountinfo_.get(); } // reports POLLPRI

    bool mounts_changed(const policy::Site &anchored); // so that the projects must be anchored again
    // One that has changed, if it finds any. It looks at a bounded share of them on each call.
    std::optional<std::string> changed_path(const policy::Site &anchored);

  private:
    os::Fd mountinfo_;
    std::set<os::Mount> mounts_;
    std::string last_doubt_, last_place_, last_root_;
};

} // namespace bulkhead::daemon
