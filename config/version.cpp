#include "config/version.h"

#include "base/fd.h"
#include "base/storage.h"
#include "base/text.h"
#include "policy/format/yaml.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace bulkhead::config {
namespace {

// Opening a file makes an NFS client ask the server, where stat alone answers from its cache. A pipe opens at once.
os::Fd open_to_look(const std::string &path) {
    return os::Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

Version version_from(const struct stat &status) {
    return {status.st_ino, static_cast<uint64_t>(status.st_size),
            status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec};
}

bool is_on_local_disk(int fd) {
    constexpr long zfs = 0x2fc12fc1;
    constexpr std::array<long, 8> types = {
        EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,    F2FS_SUPER_MAGIC, zfs,
        TMPFS_MAGIC,      RAMFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};
    struct statfs status{};
    return fstatfs(fd, &status) == 0 && std::ranges::count(types, status.f_type) != 0;
}

// The kernel grants a read lease only on a file that nobody has open for writing, and holds back new writers until
// it is closed. It announces those with a signal, so this chooses one that is ignored.
Writers keep_writers_out(int fd) {
    if (!is_on_local_disk(fd) || fcntl(fd, F_SETSIG, SIGURG) != 0) {
        return Writers::unknown;
    }
    if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
        return Writers::none;
    }
    return errno == EAGAIN ? Writers::some : Writers::unknown;
}

Result<VersionedText> read_unwatched(const std::string &path, const std::optional<Version> &known) {
    const os::Fd file = open_to_look(path);
    struct stat status{};
    if (!file || fstat(file.get(), &status) != 0) {
        return fail_errno("cannot read {}", quote(path));
    }
    if (!S_ISREG(status.st_mode)) {
        return fail("{} is not a regular file", quote(path));
    }
    VersionedText read{.version = version_from(status)};
    read.writers = known && *known != read.version ? keep_writers_out(file.get()) : Writers::unknown;
    auto text = os::read_all(file.get(), max_file_size);
    if (!text || fstat(file.get(), &status) != 0) {
        return fail_with(text ? errno : text.error().code, "cannot read {}", quote(path));
    }
    read.text = std::move(*text);
    read.text.shrink_to_fit();
    if (version_from(status) != read.version ||
        (read.text.size() != read.version.size && read.version.size <= max_file_size)) {
        read.writers = Writers::some;
    }
    return read;
}

} // namespace

Result<Version> version_of(const std::string &path) {
    return os::blocking_call(path, os::Touch::contents, [](const std::string &own) -> Result<Version> {
        struct stat status{};
        if (fstat(open_to_look(own).get(), &status) != 0) {
            lstat(own.c_str(), &status); // what cannot be opened is not missing
        }
        return version_from(status);
    });
}

Result<Version> local_version_of(const std::string &path) {
    struct stat status{};
    return lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode) ? version_of(path) : version_from(status);
}

std::chrono::nanoseconds age_of(const std::string &path, const Version &version) {
    const auto is_local = os::blocking_call(path, os::Touch::contents, [](const std::string &own) -> Result<bool> {
        return is_on_local_disk(open_to_look(own).get());
    });
    const auto age = std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(version.changed);
    return is_local.value_or(false) ? std::max<std::chrono::nanoseconds>(age, {}) : std::chrono::nanoseconds();
}

Result<VersionedText> read_version(const std::string &path, const std::optional<Version> &known) {
    return os::blocking_call(path, os::Touch::contents,
                             [known](const std::string &own) { return read_unwatched(own, known); });
}

} // namespace bulkhead::config
