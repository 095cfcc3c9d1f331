// Notices when a declared path has come to lead somewhere else.
//
// Rules hold for names, so a file that is replaced or newly made needs no reload. A changed symlink does, and so does a
// new filesystem, which a bind mount could otherwise hide.
#pragma once

#include "base/fd.h"
#include "config/snapshot.h"

namespace bulkhead::config {

class PathWatcher {
  public:
    static Result<PathWatcher> start();

    [[nodiscard]] int mounts_fd() const { return mountinfo_.get(); } // reports POLLPRI
    bool mounts_changed(const Site &site);                           // so that the site must be resolved again
    // A path that has changed, if it finds one. Each call checks a bounded share of them.
    std::optional<std::string> changed_path(const Shared<Snapshot> &active);

  private:
    os::Fd mountinfo_;
    std::set<os::Mount> mounts_;
    std::array<std::string, 3> cursors_; // the last checked of the unresolved paths, the places and the roots
};

// A path in a root that appears or goes usually concerns only that root's project. None if the path is in no root.
std::optional<ConfigDelta> delta_for_path(const Snapshot &active, const std::string &path);
// As Site::is_current(), on a worker. It tells whether that delta was enough.
bool is_path_current(const Shared<Snapshot> &active, const std::string &path);

} // namespace bulkhead::config
