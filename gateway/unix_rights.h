// Whether a file's mode and ACL admit a local caller. The gateway opens files with its own groups, and has no privilege
// to take on the caller's, so the kernel cannot answer that.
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

// `wanted` is R_OK or X_OK. O_PATH will do for `file`. Capabilities do not count.
Result<bool> unix_allows(const LocalUser &user, int file, unsigned wanted);

} // namespace bulkhead::gateway
