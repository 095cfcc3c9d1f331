// The password and group databases. Each function is safe from any thread.
#pragma once

#include "base/result.h"

#include <sys/types.h>

#include <vector>

namespace bulkhead::os {

struct Credentials {
    uid_t uid = 0;
    gid_t gid = 0;
    std::vector<gid_t> groups;
};

struct User {
    Credentials credentials;
    std::string name, home; // empty for a number that the database lacks
};

// Each takes a name or a number.
Result<User> find_user(const std::string &user);
Result<gid_t> find_group(const std::string &group);

// Separate from find_user(), since it queries every name service.
std::vector<gid_t> find_groups_of(const User &user);

Credentials own_credentials();

// Whether `who` is root, one of the users, or in one of the groups.
bool is_member(const Credentials &who, const std::vector<std::string> &users, const std::vector<std::string> &groups);

} // namespace bulkhead::os
