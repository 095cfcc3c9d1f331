#include "gateway/unix_rights.h"
#include "base/cgroups.h"
#include "base/processes.h"

#include <endian.h>
#include <linux/nfs4.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

namespace bulkhead::gateway {
namespace {

// One user's question about one file.
struct Request {
    uid_t uid;
    std::function<bool(gid_t)> is_in_group;
    const struct stat &file;
    unsigned wanted;

    [[nodiscard]] bool is_met_by(unsigned rights) const { return (rights & wanted) != 0; }
};

// Empty if the file has none.
Result<std::string> read_acl(int file, const char *attribute) {
    const std::string path = fmt::format("/proc/self/fd/{}", file);
    ssize_t size = getxattr(path.c_str(), attribute, nullptr, 0);
    std::string value(std::max<ssize_t>(size, 0), '\0');
    size = size > 0 ? getxattr(path.c_str(), attribute, value.data(), value.size()) : size;
    if (size < 0 && errno != ENODATA && errno != EOPNOTSUPP) {
        return fail_errno("cannot read {}", attribute);
    }
    value.resize(std::max<ssize_t>(size, 0));
    return value;
}

// As posix_acl_permission() in the kernel, for a user who is not the owner. The mode's group bits are the ACL's mask.
bool posix_acl_allows(const Request &request, std::string_view acl) {
    const unsigned mask = request.file.st_mode >> 3;
    bool has_matched_a_group = false;
    posix_acl_xattr_entry entry{};
    for (size_t at = sizeof(posix_acl_xattr_header); at + sizeof(entry) <= acl.size(); at += sizeof(entry)) {
        std::memcpy(&entry, &acl[at], sizeof(entry));
        const unsigned tag = le16toh(entry.e_tag);
        const uint32_t id = tag == ACL_GROUP_OBJ ? request.file.st_gid : le32toh(entry.e_id);
        const bool grants = request.is_met_by(le16toh(entry.e_perm) & mask);
        if (tag == ACL_USER && id == request.uid) {
            return grants;
        }
        if ((tag == ACL_GROUP_OBJ || tag == ACL_GROUP) && request.is_in_group(id)) {
            if (grants) {
                return true;
            }
            has_matched_a_group = true;
        }
    }
    return !has_matched_a_group && request.is_met_by(request.file.st_mode);
}

// As acl_permission_check() in the kernel.
bool mode_allows(const Request &request, std::string_view posix_acl) {
    const unsigned mode = request.file.st_mode;
    if (request.uid == request.file.st_uid) {
        return request.is_met_by(mode >> 6);
    }
    if (!posix_acl.empty() && (mode & S_IRWXG) != 0) {
        return posix_acl_allows(request, posix_acl);
    }
    const bool group_matters = request.is_met_by(mode >> 3) != request.is_met_by(mode);
    return request.is_met_by(group_matters && request.is_in_group(request.file.st_gid) ? mode >> 3 : mode);
}

// None for a principal that this machine does not know.
std::optional<bool> is_principal(const Request &request, const std::string &who, bool is_group) {
    if (who == "EVERYONE@" || who == "OWNER@") {
        return who == "EVERYONE@" || request.uid == request.file.st_uid;
    }
    if (who == "GROUP@") {
        return request.is_in_group(request.file.st_gid);
    }
    if (who.ends_with('@')) {
        return std::nullopt;
    }
    for (const std::string &name : {who, who.substr(0, who.rfind('@'))}) { // the machine's own domain is left out
        if (is_group) {
            if (const auto group = os::find_group(name)) {
                return request.is_in_group(*group);
            }
        } else if (const auto user = os::find_user(name)) {
            return user->credentials.uid == request.uid;
        }
    }
    return std::nullopt;
}

// RFC 8881, section 6.2.1. The mode of a file on NFSv4 only approximates this list.
bool nfs4_acl_allows(const Request &request, std::string_view xdr) {
    const auto take = [&](size_t size) {
        const std::string_view bytes = xdr.substr(0, size);
        xdr.remove_prefix(std::min((size + 3) / 4 * 4, xdr.size()));
        return bytes;
    };
    const auto take_number = [&] {
        uint32_t number = 0;
        take(sizeof(number)).copy(reinterpret_cast<char *>(&number), sizeof(number));
        return be32toh(number);
    };
    const uint32_t wanted = request.wanted == R_OK ? NFS4_ACE_READ_DATA : NFS4_ACE_EXECUTE;
    for (uint32_t left = take_number(); left > 0 && !xdr.empty(); left--) {
        const uint32_t type = take_number();
        const uint32_t flags = take_number();
        const uint32_t rights = take_number();
        const std::string who(take(take_number()));
        const bool denies = type == NFS4_ACE_ACCESS_DENIED_ACE_TYPE;
        const bool is_relevant = (denies || type == NFS4_ACE_ACCESS_ALLOWED_ACE_TYPE) &&
                                 (flags & NFS4_ACE_INHERIT_ONLY_ACE) == 0 && (rights & wanted) != 0;
        if (is_relevant && is_principal(request, who, (flags & NFS4_ACE_IDENTIFIER_GROUP) != 0).value_or(denies)) {
            return !denies;
        }
    }
    return false;
}

os::Credentials from_user_database(uid_t uid) {
    const os::User user = os::find_user(std::to_string(uid)).value_or(os::User());
    return {uid, user.name.empty() ? no_group : user.credentials.gid, os::find_groups_of(user)};
}

// Opening a cgroup by its id takes a capability. So one walk indexes them all, and only a new cgroup costs another.
Result<os::Cgroup> find_cgroup(uint64_t id) {
    static std::mutex mutex;
    static std::optional<os::MountedCgroups> cgroups;
    static std::map<uint64_t, std::string> paths;
    const std::scoped_lock lock(mutex);
    if (!paths.contains(id)) {
        cgroups = TRY(os::MountedCgroups::find(TRY(os::read_mounts())));
        paths.clear();
        for (const std::string &path : cgroups->descendants("/")) {
            if (const auto cgroup = cgroups->open(path)) {
                paths[cgroup->id] = path;
            }
        }
    }
    if (auto cgroup = cgroups->open(paths.contains(id) ? paths.at(id) : "/"); cgroup && cgroup->id == id) {
        return cgroup;
    }
    return fail("the cgroup {} has ended", id);
}

std::vector<os::Credentials> from_processes(uid_t uid, uint64_t cgroup_id) {
    std::vector<os::Credentials> distinct;
    std::set<std::pair<gid_t, std::vector<gid_t>>> seen;
    const auto cgroup = find_cgroup(cgroup_id);
    for (const pid_t thread : cgroup ? os::threads_in(*cgroup) : std::vector<pid_t>()) {
        if (auto who = os::credentials_of_thread(thread);
            who && who->uid == uid && seen.emplace(who->gid, who->groups).second) {
            distinct.push_back(std::move(*who));
        }
    }
    return distinct;
}

} // namespace

const std::vector<os::Credentials> &LocalUser::candidates() const {
    if (!candidates_) {
        candidates_ = cgroup_ ? from_processes(uid_, *cgroup_) : std::vector{from_user_database(uid_)};
    }
    return *candidates_;
}

Result<bool> unix_allows(const LocalUser &user, int file, unsigned wanted) {
    struct stat status{};
    if (fstat(file, &status) != 0) {
        return fail_errno("cannot read its mode");
    }
    const std::string nfs4_acl = TRY(read_acl(file, "system.nfs4_acl"));
    const std::string posix_acl = nfs4_acl.empty() ? TRY(read_acl(file, "system.posix_acl_access")) : "";
    const auto allows = [&](std::function<bool(gid_t)> is_in_group) {
        const Request request{user.uid(), std::move(is_in_group), status, wanted};
        return nfs4_acl.empty() ? mode_allows(request, posix_acl) : nfs4_acl_allows(request, nfs4_acl);
    };
    bool groups_matter = false;
    const bool allows_with_no_group = allows([&](gid_t /*group*/) {
        groups_matter = true;
        return false;
    });
    if (!groups_matter) {
        return allows_with_no_group;
    }
    if (user.candidates().empty()) {
        return fail("the caller's groups are unknown, since /proc shows the gateway none of its processes; ask over a "
                    "Unix socket");
    }
    return std::ranges::all_of(user.candidates(), [&](const os::Credentials &who) {
        return allows([&](gid_t group) { return group == who.gid || std::ranges::count(who.groups, group) != 0; });
    });
}

} // namespace bulkhead::gateway
