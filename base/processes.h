// What /proc and a cgroup's files say of running processes. One that has ended gives nothing.
#pragma once

#include "base/cgroups.h"
#include "base/users.h"

#include <optional>

namespace bulkhead::os {

std::vector<pid_t> threads_in(const Cgroup &cgroup); // directly. A threaded cgroup lists no processes
std::optional<pid_t> process_of_thread(pid_t thread);
std::optional<Credentials> credentials_of_thread(pid_t thread); // those that file access goes by
std::optional<uid_t> user_of_process(pid_t pid);
std::string name_of_process(pid_t pid);
bool has_own_descriptors(pid_t first_thread, pid_t thread); // any thread may have a table of its own
bool has_own_ids(pid_t pid);                                // its user namespace does not simply map every id to itself

// Sends SIGKILL, unless the number has passed to a process outside that cgroup.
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
