#include "base/users.h"

#include "base/text.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

namespace bulkhead::os {
namespace {

std::optional<uint32_t> as_id(const std::string &text) {
    const auto id = to_integer<uint32_t>(text);
    return id != UINT32_MAX ? id : std::nullopt; // -1 would tell setresuid() to change nothing
}

// Calls one of the getXXX_r functions, and grows the buffer until the entry fits.
template <typename Key, typename Entry>
const Entry *look_up(int (*get)(Key, Entry *, char *, size_t, Entry **), Key key, Entry &entry,
                     std::vector<char> &buffer) {
    Entry *found = nullptr;
    for (buffer.resize(1024); get(key, &entry, buffer.data(), buffer.size(), &found) == ERANGE;) {
        buffer.resize(buffer.size() * 4);
    }
    return found;
}

} // namespace

Result<User> find_user(const std::string &user) {
    const auto id = as_id(user);
    passwd fields{};
    std::vector<char> buffer;
    const passwd *entry =
        id ? look_up(getpwuid_r, *id, fields, buffer) : look_up(getpwnam_r, user.c_str(), fields, buffer);
    if (entry == nullptr) {
        return id ? Result<User>(User{{*id, *id}}) : fail("there is no user {}", quote(user));
    }
    return User{{entry->pw_uid, entry->pw_gid}, entry->pw_name, entry->pw_dir};
}

std::vector<gid_t> find_groups_of(const User &user) {
    std::vector<gid_t> groups;
    int count = 0;
    while (!user.name.empty() && getgrouplist(user.name.c_str(), user.credentials.gid, groups.data(), &count) < 0) {
        groups.resize(count);
    }
    groups.resize(count);
    return groups;
}

Result<gid_t> find_group(const std::string &group) {
    if (const auto id = as_id(group)) {
        return *id;
    }
    struct group fields{};
    std::vector<char> buffer;
    const struct group *entry = look_up(getgrnam_r, group.c_str(), fields, buffer);
    return entry != nullptr ? Result<gid_t>(entry->gr_gid) : fail("there is no group {}", quote(group));
}

Credentials own_credentials() {
    Credentials own{geteuid(), getegid(), std::vector<gid_t>(std::max(getgroups(0, nullptr), 0))};
    own.groups.resize(std::max(getgroups(static_cast<int>(own.groups.size()), own.groups.data()), 0));
    return own;
}

bool is_member(const Credentials &who, const std::vector<std::string> &users, const std::vector<std::string> &groups) {
    const auto is_user = [&](const std::string &name) {
        if (const auto id = as_id(name)) {
            return *id == who.uid;
        }
        const auto user = find_user(name);
        return user && user->credentials.uid == who.uid;
    };
    const auto is_in_group = [&](const std::string &name) {
        const auto gid = find_group(name);
        return gid && (*gid == who.gid || std::ranges::find(who.groups, *gid) != who.groups.end());
    };
    return who.uid == 0 || std::ranges::any_of(users, is_user) || std::ranges::any_of(groups, is_in_group);
}

} // namespace bulkhead::os
