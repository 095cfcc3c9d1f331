// The Unix identity of a caller on this machine.
#pragma once

#include "base/users.h"

#include <optional>

namespace bulkhead::gateway {

// The kernel gives a Unix socket's peer with its groups, but only the user of a TCP peer. Those groups are looked up
// when they are first needed, which most requests never do. For one thread at a time.
class LocalUser {
  public:
    explicit LocalUser(const os::Credentials &peer) : uid_(peer.uid), candidates_(std::vector{peer}) {}
    // An unconfined user can get every group that the user database lists, by logging in. A workload cannot, so with
    // its `cgroup` the groups are those of its processes.
    LocalUser(uid_t uid, std::optional<uint64_t> cgroup) : uid_(uid), cgroup_(cgroup) {}

    [[nodiscard]] uid_t uid() const { return uid_; }
    // The caller has one of these, so a right counts only if all have it. None if its processes cannot be seen.
    [[nodiscard]] const std::vector<os::Credentials> &candidates() const;

  private:
    uid_t uid_;
    std::optional<uint64_t> cgroup_;
    mutable std::optional<std::vector<os::Credentials>> candidates_;
};

inline constexpr gid_t no_group = -1;

} // namespace bulkhead::gateway
