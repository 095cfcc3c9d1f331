#include "cli/moved_directories.h"

#include "base/fd.h"
#include "base/mounts.h"
#include "base/path.h"
#include "base/processes.h"

#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

namespace bulkhead::cli {
namespace {

std::optional<struct statx> stat_at(int directory, const std::string &name, int sync) {
    struct statx status{};
    const int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | sync;
    const bool is_known = statx(directory, name.c_str(), flags, STATX_BASIC_STATS | STATX_MNT_ID, &status) == 0;
    return is_known ? std::optional(status) : std::nullopt;
}

std::string path_of(const os::Fd &file) {
    std::error_code closed;
    return std::filesystem::read_symlink(fmt::format("/proc/thread-self/fd/{}", file.get()), closed);
}

// Its working directories, its roots and its descriptors, where a server answers for them. Each comes once.
std::vector<os::Fd> remote_directories(const std::vector<pid_t> &threads) {
    std::set<std::string> remote;
    for (const os::Mount &mount :
         os::parse_mountinfo(os::read_file(fmt::format("/proc/{}/mountinfo", threads.at(0))).value_or(""))) {
        if (os::is_remote(mount)) {
            remote.insert(mount.id);
        }
    }
    std::vector<os::Fd> directories;
    std::set<std::pair<uint64_t, uint64_t>> seen;
    const auto add = [&](const std::string &link) {
        os::Fd held = os::open_file(link, O_PATH | O_DIRECTORY).value_or(os::Fd());
        const auto status = held ? stat_at(held.get(), "", AT_STATX_DONT_SYNC) : std::nullopt;
        if (status && remote.contains(std::to_string(status->stx_mnt_id)) &&
            seen.emplace(status->stx_mnt_id, status->stx_ino).second) {
            directories.push_back(std::move(held));
        }
    };
    for (const pid_t thread : remote.empty() ? std::vector<pid_t>() : threads) {
        add(fmt::format("/proc/{}/cwd", thread));
        add(fmt::format("/proc/{}/root", thread));
        if (thread == threads.front() || os::has_own_descriptors(threads.front(), thread)) {
            std::error_code ended;
            for (std::filesystem::directory_iterator link(fmt::format("/proc/{}/fd", thread), ended), end; link != end;
                 link.increment(ended)) {
                add(link->path());
            }
        }
    }
    return directories;
}

// For this thread alone. Only root can, and any other user asks only about their own processes.
void take_on_ids(pid_t thread) {
    if (const auto who = os::credentials_of_thread(thread)) {
        setfsuid(who->uid);
        setfsgid(who->gid);
        syscall(SYS_setgroups, who->groups.size(), who->groups.data()); // the C library's would change every thread
    }
}

// Whether the server has the directory in that parent, under the name that this node knows or under another.
bool lies_in(const os::Fd &parent, const os::Fd &directory, const struct statx &status) {
    constexpr size_t most_names = 10000;
    stat_at(parent.get(), "", AT_STATX_FORCE_SYNC); // which makes the client doubt the names that it has cached there
    const auto leads_to_it = [&](const std::string &name) {
        const auto found = stat_at(parent.get(), name, AT_STATX_SYNC_AS_STAT);
        // A mount on top hides it, and any other error says nothing.
        return found ? found->stx_ino == status.stx_ino || found->stx_mnt_id != status.stx_mnt_id
                     : errno != ENOENT && errno != ESTALE;
    };
    if (leads_to_it(std::string(name_of(path_of(directory))))) {
        return true;
    }
    const auto listed = os::open_file(".", O_RDONLY | O_DIRECTORY, parent.get());
    auto names = listed ? os::names_in(listed->get()).value_or(std::vector<std::string>()) : std::vector<std::string>();
    names.resize(std::min(names.size(), most_names));
    return std::ranges::any_of(names, [&](const std::string &name) { // the lookup also tells the kernel its new name
        const auto found = stat_at(parent.get(), name, AT_STATX_SYNC_AS_STAT);
        return found && found->stx_ino == status.stx_ino && found->stx_mnt_id == status.stx_mnt_id;
    });
}

bool has_moved(os::Fd directory) {
    auto status = stat_at(directory.get(), "", AT_STATX_FORCE_SYNC);
    if (!status || status->stx_nlink == 0) { // it is deleted
        return false;
    }
    while (status && (status->stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) {
        auto parent = os::open_file("..", O_PATH | O_DIRECTORY, directory.get());
        if (!parent || !lies_in(*parent, directory, *status)) {
            return parent || parent.error().code == ESTALE;
        }
        directory = std::move(*parent);
        status = stat_at(directory.get(), "", AT_STATX_DONT_SYNC);
    }
    return false;
}

} // namespace

std::vector<std::string> find_moved_directories(const std::vector<pid_t> &threads) {
    std::vector<os::Fd> directories = remote_directories(threads);
    take_on_ids(threads.at(0));
    std::vector<std::string> moved;
    for (os::Fd &directory : directories) {
        if (std::string path = path_of(directory); has_moved(std::move(directory))) {
            moved.push_back(std::move(path));
        }
    }
    return moved;
}

} // namespace bulkhead::cli
