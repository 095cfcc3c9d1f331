// What the agent and its PAM module agree on about logins.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace bulkhead::os {

// A file in the agent's state directory. It is there while logins are to be guarded, so also after a reboot.
inline constexpr const char *guarded_logins_file = "logins-guarded";

// The cgroups that hold ordinary users' logins: systemd's, and those that the module makes.
std::vector<std::string> login_cgroup_patterns();
bool is_in_login_cgroup(const std::string &cgroup);
std::string login_cgroup_name(uid_t user);

// Those of ssh and cron that have a PAM stack in the directory, and no session line for the module in it.
std::vector<std::string> services_without_login_module(const std::string &directory);

} // namespace bulkhead::os
