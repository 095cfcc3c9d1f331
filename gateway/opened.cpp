#include "gateway/opened.h"

#include "base/storage.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include <array>
#include <climits>

namespace bulkhead::gateway {
namespace {

os::Fd open_without_links(int directory, const std::string &path, unsigned flags = 0) {
    open_how how{.flags = O_PATH | O_CLOEXEC | flags, .resolve = RESOLVE_NO_SYMLINKS};
    how.resolve |= directory != AT_FDCWD ? RESOLVE_BENEATH : 0;
    return os::Fd(static_cast<int>(syscall(SYS_openat2, directory, path.c_str(), &how, sizeof(how))));
}

// `place` lies beneath `top`, or with no `top` is absolute.
Checked<Opened> open_place(const Opened *top, const std::string &place, unsigned flags = 0) {
    Opened opened{place, top != nullptr
                             ? open_without_links(top->fd.get(), place.substr(child_of(top->place, "").size()), flags)
                             : open_without_links(AT_FDCWD, place, flags)};
    if (!opened.fd ||
        statx(opened.fd.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_MNT_ID, &opened.status) != 0) {
        return refusal_of(errno);
    }
    return opened;
}

Checked<void> check_unix(const LocalUser &user, const Opened &opened, unsigned wanted) {
    const auto allows = unix_allows(user, opened.fd.get(), wanted);
    if (!allows) {
        return refuse(500, "unreadable", allows.error().message);
    }
    if (!*allows) {
        return refuse(403, "permission_denied",
                      fmt::format("the mode or ACL of {} does not admit user {}",
                                  wanted == X_OK ? "a directory on the path" : "the file", user.uid()));
    }
    return {};
}

// Name by name, so that the directories that are checked are the ones that are passed. O_DIRECTORY triggers automounts.
Checked<Opened> walk(const Opened &top, const std::string &place, const LocalUser &user) {
    if (!top.is_directory()) {
        return refusal_of(ENOTDIR);
    }
    Checked<Opened> reached;
    for (const Opened *directory = &top;; directory = &*reached) {
        if (const auto searched = check_unix(user, *directory, X_OK); !searched) {
            return tl::unexpected(searched.error());
        }
        const size_t slash = place.find('/', directory->place.size() + 1);
        reached = open_place(directory, place.substr(0, slash), slash != std::string::npos ? O_DIRECTORY : 0);
        if (!reached || slash == std::string::npos) {
            return reached;
        }
    }
}

bool is_same_file(const struct statx &one, const struct statx &other) {
    return one.stx_ino == other.stx_ino && one.stx_dev_major == other.stx_dev_major &&
           one.stx_dev_minor == other.stx_dev_minor;
}

} // namespace

tl::unexpected<Refusal> refusal_of(int code) {
    if (code == ENOENT || code == ENOTDIR || code == ENAMETOOLONG) {
        return refuse(404, "not_found");
    }
    if (code == ETIMEDOUT) {
        return refuse(504, "stalled", "the storage does not answer");
    }
    return code == ELOOP ? refuse(403, "symlink") : refuse(500, "unreadable", std::generic_category().message(code));
}

// One call, where following the path takes one for each name.
bool exists_without_links(const std::string &path) {
    const auto look = [](const std::string &own) -> Result<bool> { return bool(open_without_links(AT_FDCWD, own)); };
    return os::blocking_call(path, os::Touch::contents, look).value_or(false);
}

Checked<Opened> look_up(const std::string &place, const LocalUser *user) {
    if (user == nullptr || place == "/") {
        return open_place(nullptr, place);
    }
    return open_place(nullptr, "/").and_then([&](const Opened &root) { return walk(root, place, *user); });
}

Checked<Opened> look_up_beneath(const Opened &top, const std::string &place, const LocalUser *user) {
    return user != nullptr ? walk(top, place, *user) : open_place(&top, place);
}

// Only now, since opening a pipe would wait and opening a device would act.
Checked<Opened> for_reading(Opened opened, const LocalUser *user) {
    if (!S_ISREG(opened.status.stx_mode) && !opened.is_directory()) {
        return refuse(400, "not_a_file");
    }
    if (user != nullptr) {
        const auto allowed = check_unix(*user, opened, R_OK).and_then([&] {
            return opened.is_directory() ? check_unix(*user, opened, X_OK) : Checked<void>();
        });
        if (!allowed) {
            return tl::unexpected(allowed.error());
        }
    }
    auto fd = os::open_file(fmt::format("/proc/self/fd/{}", opened.fd.get()), O_RDONLY);
    if (!fd) {
        return refusal_of(fd.error().code);
    }
    opened.fd = std::move(*fd);
    return opened;
}

Checked<std::string> current_path(const Opened &opened, const policy::Mounts &mounts) {
    constexpr std::string_view deleted = " (deleted)";
    std::array<char, PATH_MAX> target; // clearing it would cost as much as the call
    const ssize_t size =
        readlink(fmt::format("/proc/self/fd/{}", opened.fd.get()).c_str(), target.data(), target.size());
    if (size <= 0 || target[0] != '/') {
        return refuse(500, "unreadable", "it has been moved out of reach");
    }
    std::string path(target.data(), size);
    if (struct stat status{}; path.ends_with(deleted) && fstat(opened.fd.get(), &status) == 0 && status.st_nlink == 0) {
        return path.substr(0, path.size() - deleted.size());
    }
    // The kernel's path is stale after a rename on another machine. A lookup asks the server.
    if (os::is_remote({.type = mounts.type_at(path)})) {
        if (const auto found = open_place(nullptr, path); !found || !is_same_file(found->status, opened.status)) {
            return refuse(500, "unreadable", "it has been moved or deleted");
        }
    }
    return path;
}

} // namespace bulkhead::gateway
