#include "base/processes.h"

#include "base/path.h"
#include "base/text.h"

#include <linux/kcmp.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>
#include <filesystem>
#include <iterator>
#include <set>
#include <sstream>

namespace bulkhead::os {
namespace {

// Empty if the process has exited.
std::string read_proc(pid_t pid, std::string_view file) {
    return read_file(fmt::format("/proc/{}/{}", pid, file)).value_or("");
}

std::string target_of(const std::string &link) {
    std::error_code closed;
    return std::filesystem::read_symlink(link, closed);
}

std::vector<std::string> names_at(const std::string &directory) {
    const auto opened = open_file(directory, O_RDONLY | O_DIRECTORY);
    return opened ? names_in(opened->get()).value_or(std::vector<std::string>()) : std::vector<std::string>();
}

// The permission bits of a link in /proc/PID/fd give the descriptor's access mode.
void add_open_files(pid_t thread, std::vector<FileInUse> &files) {
    const std::string directory = fmt::format("/proc/{}/fd", thread);
    for (const std::string &fd : names_at(directory)) {
        const std::string link = child_of(directory, fd);
        std::string path = target_of(link);
        if (struct stat status{};
            path.starts_with('/') && lstat(link.c_str(), &status) == 0 && (status.st_mode & (S_IRUSR | S_IWUSR)) != 0) {
            files.push_back({std::move(path),
                             {link},
                             (status.st_mode & S_IRUSR) != 0,
                             (status.st_mode & S_IWUSR) != 0,
                             false,
                             fd.size() == 1 && fd < "3"});
        }
    }
}

// Following the links in map_files takes privilege, so /proc/PID/root is offered too.
void add_mapped_files(pid_t thread, std::vector<FileInUse> &files) {
    std::set<std::string> seen;
    for (const std::string &line : split(read_proc(thread, "maps"), '\n')) {
        const size_t slash = line.find('/');
        const auto fields = split(line.substr(0, slash), ' '); // range, modes, offset, device, inode
        if (slash == std::string::npos || fields.size() != 5) {
            continue;
        }
        const std::string &modes = fields[1];
        const bool is_written = modes.find('w') != std::string::npos && modes.ends_with('s');
        const bool is_executed = modes.find('x') != std::string::npos;
        if (seen.insert(fmt::format("{} {} {} {}", fields[3], fields[4], is_written, is_executed)).second) {
            char *end = nullptr;
            const uint64_t start = strtoull(fields[0].c_str(), &end, 16);
            const std::string link =
                fmt::format("/proc/{}/map_files/{:x}-{:x}", thread, start, strtoull(end + 1, nullptr, 16));
            const std::string path = target_of(link);
            files.push_back(
                {path, {link, fmt::format("/proc/{}/root{}", thread, path)}, true, is_written, is_executed});
        }
    }
}

// The numbers on one line of /proc/PID/status.
std::vector<uint32_t> ids_in(const std::string &status, const std::string &label) {
    const size_t at = status.find("\n" + label + ":");
    if (at == std::string::npos) {
        return {};
    }
    const size_t start = at + label.size() + 2;
    std::istringstream line(status.substr(start, status.find('\n', start) - start));
    return {std::istream_iterator<uint32_t>(line), std::istream_iterator<uint32_t>()};
}

} // namespace

std::vector<pid_t> threads_in(const Cgroup &cgroup) {
    std::vector<pid_t> threads;
    for (const std::string &line : split(read_file("cgroup.threads", cgroup.fd.get()).value_or(""), '\n')) {
        threads.push_back(std::stoi(line));
    }
    return threads;
}

std::optional<pid_t> process_of_thread(pid_t thread) {
    const auto ids = ids_in(read_proc(thread, "status"), "Tgid");
    return ids.empty() ? std::nullopt : std::optional(static_cast<pid_t>(ids.front()));
}

std::optional<Credentials> credentials_of_thread(pid_t thread) {
    constexpr size_t for_files = 3; // after the real, the effective and the saved id
    const std::string status = read_proc(thread, "status");
    const auto uids = ids_in(status, "Uid");
    const auto gids = ids_in(status, "Gid");
    if (uids.size() <= for_files || gids.size() <= for_files) {
        return std::nullopt;
    }
    return Credentials{uids[for_files], gids[for_files], ids_in(status, "Groups")};
}

std::optional<uid_t> user_of_process(pid_t pid) {
    struct stat status{};
    return stat(fmt::format("/proc/{}", pid).c_str(), &status) == 0 ? std::optional(status.st_uid) : std::nullopt;
}

bool has_own_descriptors(pid_t first_thread, pid_t thread) {
    return syscall(SYS_kcmp, first_thread, thread, KCMP_FILES, 0, 0) != 0;
}

bool has_own_ids(pid_t pid) {
    return split(trimmed(read_proc(pid, "uid_map")), ' ') != std::vector<std::string>{"0", "0", "4294967295"};
}

std::string name_of_process(pid_t pid) {
    return std::string(trimmed(read_proc(pid, "comm")));
}

// Compares only the cgroup's last component, since /proc gives its path in the reader's cgroup namespace.
Result<> kill_in_cgroup(pid_t pid, const std::string &cgroup) {
    const Fd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    if (name_of(cgroup_of_process(pid).value_or("/")) != name_of(cgroup) || !process ||
        syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0) == 0 || errno == ESRCH) {
        return {};
    }
    return fail_errno("cannot end process {}", pid);
}

std::vector<FileInUse> files_in_use(const std::vector<pid_t> &threads) {
    std::vector<FileInUse> files;
    for (const pid_t thread : threads) {
        if (thread == threads.front() || has_own_descriptors(threads.front(), thread)) {
            add_open_files(thread, files);
        }
    }
    add_mapped_files(threads.at(0), files);
    return files;
}

} // namespace bulkhead::os
