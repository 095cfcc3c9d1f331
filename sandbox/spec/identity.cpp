#include "sandbox/spec/identity.h"

#include "base/text.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace bulkhead::sandbox {
namespace {

constexpr uint32_t network_capabilities = CAP_TO_MASK(CAP_NET_ADMIN) | CAP_TO_MASK(CAP_NET_BIND_SERVICE);

// This takes CAP_SETPCAP. Without it, no_new_privs keeps the set from mattering.
void drop_bounding_set() {
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++) {
    }
}

uint32_t permitted_capabilities() { // the first 32
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> sets{};
    return syscall(SYS_capget, &header, sets.data()) == 0 ? sets[0].permitted : 0;
}

Result<> keep_capabilities(uint32_t mask) {
    drop_bounding_set(); // a new user namespace fills it again
    mask &= permitted_capabilities();
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> sets = {{{.effective = mask, .permitted = mask}}};
    if (syscall(SYS_capset, &header, sets.data()) != 0) {
        return fail_errno("cannot drop privileges");
    }
    return {};
}

} // namespace

Result<Identity> choose_identity(const std::string &user, const std::string &group) {
    const os::Credentials own = os::own_credentials();
    Identity identity{TRY(os::find_user(user.empty() ? std::to_string(own.uid) : user))};
    os::Credentials &chosen = identity.user.credentials;
    if (user.empty() || (chosen.uid == own.uid && own.uid != 0)) {
        chosen = own;
    } else {
        chosen.groups = os::find_groups_of(identity.user);
    }
    if (!group.empty()) {
        chosen.gid = TRY(os::find_group(group));
    }
    if ((!user.empty() && chosen.uid == 0) || (!group.empty() && chosen.gid == 0)) {
        return fail("a sandbox cannot ask to be root");
    }
    identity.is_switch = chosen.uid != own.uid || chosen.gid != own.gid;
    if (identity.is_switch && own.uid != 0) {
        return fail("only root can run a command as {}", quote(chosen.uid != own.uid ? user : "group " + group));
    }
    return identity;
}

Result<Identity> identity_of(const policy::SandboxPolicy &policy) {
    auto identity = choose_identity(policy.user, policy.group);
    return identity
               ? identity
               : fail("{}: {}; add --user self to run it as yourself", policy.user_origin, identity.error().message);
}

Result<> keep_launcher_capabilities() {
    return keep_capabilities(CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_SYS_PTRACE) | CAP_TO_MASK(CAP_NET_RAW) |
                             network_capabilities);
}

bool has_mount_privilege() {
    return (permitted_capabilities() & CAP_TO_MASK(CAP_SYS_ADMIN)) != 0;
}

bool has_ptrace_privilege() {
    return (permitted_capabilities() & CAP_TO_MASK(CAP_SYS_PTRACE)) != 0;
}

Result<> keep_only_ptrace_privilege() {
    return keep_capabilities(CAP_TO_MASK(CAP_SYS_PTRACE));
}

Result<> keep_only_network_privileges() {
    return keep_capabilities(network_capabilities);
}

Result<> forbid_new_privileges() {
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 ? Result<>() : fail_errno("cannot set no_new_privs");
}

Result<> drop_privileges() {
    TRY(keep_capabilities(0));
    return forbid_new_privileges();
}

Result<> assume_identity(const Identity &identity) {
    if (identity.is_switch) {
        drop_bounding_set();
        prctl(PR_SET_KEEPCAPS, 1); // until the exec
        const auto &[uid, gid, groups] = identity.user.credentials;
        if (setgroups(groups.size(), groups.data()) != 0 || setresgid(gid, gid, gid) != 0 ||
            setresuid(uid, uid, uid) != 0) {
            return fail_errno("cannot become user {} and group {}", uid, gid);
        }
        if (!identity.user.name.empty()) {
            setenv("USER", identity.user.name.c_str(), 1);
            setenv("LOGNAME", identity.user.name.c_str(), 1);
            setenv("HOME", identity.user.home.c_str(), 1);
        }
    }
    return keep_launcher_capabilities();
}

} // namespace bulkhead::sandbox
