#include "review/unix_rights.h"

#include "base/path.h"
#include "base/text.h"
#include "bpf/shared.h"

#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace bulkhead::review {

Result<UnixRights> UnixRights::at(const std::string &path) {
    std::vector<std::string> steps = {"/"};
    for (const std::string &name : split(path, '/')) {
        steps.push_back(child_of(steps.back(), name));
    }
    UnixRights found;
    std::vector<char> attribute(XATTR_SIZE_MAX);
    for (const std::string &step : steps) {
        Inode inode;
        if (lstat(step.c_str(), &inode.status) != 0) {
            if (errno != ENOENT) {
                return fail_errno("cannot look at {}", quote(step));
            }
            found.exists_ = false;
            break;
        }
        constexpr ssize_t header = sizeof(uint32_t);
        const ssize_t size = lgetxattr(step.c_str(), "system.posix_acl_access", attribute.data(), attribute.size());
        if (size > header) {
            inode.acl.resize((size - header) / sizeof(AclEntry));
            memcpy(inode.acl.data(), &attribute[header], inode.acl.size() * sizeof(AclEntry));
        }
        found.chain_.push_back(std::move(inode));
    }
    struct statvfs mount{};
    found.is_read_only_ =
        statvfs(steps[found.chain_.size() - 1].c_str(), &mount) == 0 && (mount.f_flag & ST_RDONLY) != 0;
    return found;
}

// The algorithm of acl(5). With an ACL, the mode's group bits are its mask, and Linux ignores an ACL whose mask is
// empty.
bool UnixRights::Inode::permits(const os::Credentials &who, unsigned wanted) const {
    const auto has_wanted = [&](unsigned bits) { return (bits & wanted) == wanted; };
    const auto is_in = [&](gid_t group) { return group == who.gid || std::ranges::count(who.groups, group) != 0; };
    if (who.uid == 0 || who.uid == status.st_uid) {
        return who.uid == 0 || has_wanted(status.st_mode >> 6);
    }
    const unsigned group_bits = (status.st_mode & S_IRWXG) >> 3;
    if (acl.empty() || group_bits == 0) {
        return has_wanted(is_in(status.st_gid) ? group_bits : status.st_mode);
    }
    bool is_in_a_group = false;
    for (const AclEntry &entry : acl) { // users come before groups
        const bool is_users = entry.tag == ACL_USER && entry.id == who.uid;
        const bool is_groups =
            (entry.tag == ACL_GROUP_OBJ && is_in(status.st_gid)) || (entry.tag == ACL_GROUP && is_in(entry.id));
        if (is_users || (is_groups && has_wanted(entry.permissions))) {
            return has_wanted(entry.permissions & group_bits);
        }
        is_in_a_group |= is_groups;
    }
    return !is_in_a_group && has_wanted(status.st_mode);
}

unsigned UnixRights::of(const os::Credentials &who) const {
    const auto may_pass = [&](const Inode &directory) { return directory.permits(who, X_OK); };
    if (!std::all_of(chain_.begin(), chain_.end() - (exists_ ? 1 : 0), may_pass)) {
        return 0;
    }
    const Inode &last = chain_.back();
    const mode_t mode = last.status.st_mode;
    const bool is_frozen = is_read_only_ && (S_ISREG(mode) || S_ISDIR(mode));
    const bool writes = last.permits(who, S_ISDIR(mode) ? W_OK | X_OK : W_OK) && !is_frozen;
    return (exists_ && last.permits(who, R_OK) ? BH_READ : 0) | (writes ? BH_WRITE : 0);
}

std::vector<uid_t> UnixRights::owners() const {
    std::vector<uid_t> ids;
    std::ranges::transform(chain_, std::back_inserter(ids), [](const Inode &inode) { return inode.status.st_uid; });
    return ids;
}

} // namespace bulkhead::review
