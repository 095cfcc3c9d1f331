// Reads running processes from /proc and cgroup files. A process that has exited gives an empty result.
#pragma once

#include "base/cgroups.h"
#include "base/users.h"

#include <optional>

namespace bulkhead::os {

std::vector<pid_t> threads_in(const Cgroup &cgroup); // not recursive. A threaded cgroup lists no processes
std::optional<pid_t> process_of_thread(pid_t thread);
std::optional<Credentials> credentials_of_thread(pid_t thread); // fsuid, fsgid and groups
std::optional<uid_t> user_of_process(pid_t pid);
std::string name_of_process(pid_t pid);
bool has_own_descriptors(pid_t first_thread, pid_t thread); // a thread may unshare its fd table
bool has_own_ids(pid_t pid);                                // its uid_map is not the identity

// Sends SIGKILL, unless the pid has been reused by a process outside that cgroup.
Result<> kill_in_cgroup(pid_t pid, const std::string &cgroup);

// A file that is open or mapped.
struct FileInUse {
    std::string path;               // as the process sees it
    std::vector<std::string> links; // in /proc, each of which may lead to it
    bool is_read = false, is_written = false, is_executed = false;
    bool is_standard_stream = false;
};

// Without pipes and sockets. It makes no call on any file's own filesystem.
std::vector<FileInUse> files_in_use(const std::vector<pid_t> &threads);

} // namespace bulkhead::os
