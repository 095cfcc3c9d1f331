#include "migrate/entry.h"

#include "base/text.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <array>
#include <ranges>

namespace bulkhead::migrate {

// The xattr calls have no *at() form.
std::string Entry::xattr_path() const {
    return directory == AT_FDCWD ? name : fmt::format("/proc/self/fd/{}/{}", directory, name);
}

Result<> Entry::expect(long result, const char *action) const {
    return result >= 0 ? Result<>() : fail_errno("cannot {} {}", action, quote(full_path));
}

Result<> Entry::expect_attribute(long result, const char *action, const std::string &key) const {
    if (result >= 0) {
        return {};
    }
    const int code = errno;
    return fail_with(code, "cannot {} the extended attribute {} of {}", action, quote(key), quote(full_path));
}

Result<struct stat> Entry::status() const {
    struct stat status{};
    TRY(expect(fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW), "examine"));
    return status;
}

Result<os::Fd> Entry::open(int flags) const {
    flags |= O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int fd = openat(directory, name.c_str(), flags | O_NOATIME, 0600);
    fd = fd < 0 && errno == EPERM ? openat(directory, name.c_str(), flags, 0600) : fd; // O_NOATIME is for owners
    TRY(expect(fd, "open"));
    return os::Fd(fd);
}

Result<std::vector<std::string>> Entry::names() const {
    auto names = os::names_in(TRY(open(O_DIRECTORY)).get());
    return names ? names : fail_with(names.error().code, "cannot list {}", quote(full_path));
}

Result<std::string> Entry::link_target() const {
    std::array<char, PATH_MAX> target{};
    const ssize_t size = readlinkat(directory, name.c_str(), target.data(), target.size());
    TRY(expect(size, "read"));
    return std::string(target.data(), size);
}

Result<Attributes> Entry::attributes() const {
    thread_local std::vector<char> buffer(XATTR_SIZE_MAX);
    const ssize_t size = llistxattr(xattr_path().c_str(), buffer.data(), buffer.size());
    Attributes attributes;
    if (size < 0 && errno == ENOTSUP) {
        return attributes;
    }
    TRY(expect(size, "list the attributes of"));
    for (const std::string &key : split({buffer.data(), static_cast<size_t>(size)}, '\0')) {
        const ssize_t length = lgetxattr(xattr_path().c_str(), key.c_str(), buffer.data(), buffer.size());
        TRY(expect_attribute(length, "read", key));
        attributes[key].assign(buffer.data(), length);
    }
    return attributes;
}

Result<> Entry::set_metadata(const struct stat &status, const Attributes &attributes) const {
    TRY(expect(fchownat(directory, name.c_str(), status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW),
               "set the owner of"));
    for (const auto &[key, value] : TRY(this->attributes())) {
        if (!attributes.contains(key) && !key.starts_with("security.") &&
            key != "system.nfs4_acl") { // such as an inherited ACL
            TRY(expect_attribute(lremovexattr(xattr_path().c_str(), key.c_str()), "remove", key));
        }
    }
    // An ACL sorts first, and may take away the write permission that the others need.
    for (const auto &[key, value] : std::views::reverse(attributes)) {
        TRY(expect_attribute(lsetxattr(xattr_path().c_str(), key.c_str(), value.data(), value.size(), 0), "set", key));
    }
    if (!S_ISLNK(status.st_mode) && (TRY(this->status()).st_mode & 07777) != (status.st_mode & 07777)) {
        TRY(expect(fchmodat(directory, name.c_str(), status.st_mode & 07777, AT_SYMLINK_NOFOLLOW), "set the mode of"));
    }
    const std::array times = {status.st_atim, status.st_mtim};
    return expect(utimensat(directory, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "set the times of");
}

Result<> Entry::remove_tree() const {
    if (unlinkat(directory, name.c_str(), 0) == 0 || errno == ENOENT) {
        return {};
    }
    if (errno != EISDIR) {
        return expect(-1, "remove");
    }
    std::ignore = fchmodat(directory, name.c_str(), 0700, AT_SYMLINK_NOFOLLOW); // what follows reports a failure
    const os::Fd opened = TRY(open(O_DIRECTORY));
    for (const std::string &each : TRY(os::names_in(opened.get()))) {
        TRY(child(opened, each).remove_tree());
    }
    return expect(unlinkat(directory, name.c_str(), AT_REMOVEDIR), "remove");
}

// One syncfs covers the symlinks and special files too, which fsync cannot reach. FUSE passes on only the fsync, and
// some filesystems have none for a directory.
Result<> Entry::sync_filesystem(const os::Fd &opened) const {
    TRY(expect(syncfs(opened.get()), "sync"));
    return expect(fsync(opened.get()) == 0 || errno == EINVAL ? 0 : -1, "sync");
}

} // namespace bulkhead::migrate
