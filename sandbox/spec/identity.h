// Who the command runs as.
#pragma once

#include "base/users.h"
#include "policy/format/sandbox_policy.h"

namespace bulkhead::sandbox {

struct Identity {
    os::User user;
    bool is_switch = false;
};

// An empty name keeps the invoking user's. Only root can choose another, and never root's.
Result<Identity> choose_identity(const std::string &user, const std::string &group);

// The identity that a policy asks for. An error names the policy's line.
Result<Identity> identity_of(const policy::SandboxPolicy &policy);

// Only the capabilities for the mounts, the network and the supervisor stay. So paths are reached as the command will
// reach them.
Result<> assume_identity(const Identity &identity);
Result<> keep_launcher_capabilities();
bool has_mount_privilege();
bool has_ptrace_privilege();
Result<> keep_only_ptrace_privilege();
Result<> keep_only_network_privileges();

Result<> forbid_new_privileges();
Result<> drop_privileges(); // all of them, for good

} // namespace bulkhead::sandbox
