// What one caller may open, by the one decision.
#pragma once

#include "agent/control/protocol.h"
#include "gateway/refusals.h"
#include "gateway/snapshots.h"
#include "policy/decision/decide.h"

#include <sys/stat.h>

namespace bulkhead::gateway {

// An open file or directory. `place` has no symlinks.
struct Opened {
    std::string place;
    os::Fd fd;
    struct statx status{};
};

class Access {
  public:
    // `root` has no symlinks. The snapshot must have the project.
    Access(std::string root, Snapshot snapshot, const std::string &project, const control::CallerInfo &caller);

    // Where a requested path leads, if the caller may read it. `or_way` also admits the directories above its roots
    // and its shares.
    [[nodiscard]] Checked<std::string> place_of(const std::string &path, policy::Action action, bool or_way,
                                                bool through_view = true) const;
    [[nodiscard]] Checked<void> check_object(const std::string &url) const;

    // Neither follows a symlink, so one that is swapped in after the check leads nowhere.
    [[nodiscard]] Checked<Opened> open(const std::string &place) const;
    [[nodiscard]] Checked<Opened> open_child(const Opened &directory, const std::string &name) const;

    [[nodiscard]] bool may_see(const std::string &place) const;
    [[nodiscard]] bool sees_all_in(const std::string &directory) const; // where it is false, ask about each name

  private:
    [[nodiscard]] Checked<void> check(const std::string &place, policy::Action action) const;
    [[nodiscard]] bool leads_to_root(const std::string &place) const;
    [[nodiscard]] tl::unexpected<Refusal> mismatch(const std::string &owner) const;

    std::string root_;
    Snapshot snapshot_;
    const policy::Project *project_;
    std::shared_ptr<const policy::Subject> subject_;
    bool is_confined_;
};

} // namespace bulkhead::gateway
