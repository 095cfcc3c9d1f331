// Who the command runs as.
#pragma once

#include "agent/os/users.h"

namespace bulkhead::sandbox {

struct Identity {
    os::User user;
    bool is_switch = false;
};

// An empty name keeps the invoking user's. Only root can choose another, and never root's.
Result<Identity> choose_identity(const std::string &user, const std::string &group);

// Also drops every capability and sets no_new_privs.
Result<> assume(const Identity &identity);

} // namespace bulkhead::sandbox
