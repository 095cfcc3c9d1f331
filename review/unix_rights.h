// What modes and POSIX ACLs let a user do with a path.
#pragma once

#include "base/users.h"

#include <sys/stat.h>

namespace bulkhead::review {

class UnixRights {
  public:
    // The path has no symlink. One that is missing can be written by those who may make it.
    static Result<UnixRights> at(const std::string &path);

    [[nodiscard]] unsigned of(const os::Credentials &who) const; // BH_READ and BH_WRITE
    [[nodiscard]] const struct stat *status() const { return exists_ ? &chain_.back().status : nullptr; }
    [[nodiscard]] bool has_acl() const { return exists_ && !chain_.back().acl.empty(); }
    [[nodiscard]] std::vector<uid_t> owners() const; // of the path, and of the directories above it

  private:
    struct AclEntry { // as in the attribute system.posix_acl_access
        uint16_t tag = 0, permissions = 0;
        uint32_t id = 0;
    };
    struct Inode {
        struct stat status{};
        std::vector<AclEntry> acl;

        [[nodiscard]] bool permits(const os::Credentials &who, unsigned wanted) const;
    };

    std::vector<Inode> chain_; // from / down, as far as the path exists
    bool exists_ = true;
    bool is_read_only_ = false; // its mount
};

} // namespace bulkhead::review
