#include "base/fd.h"

#include "base/path.h"
#include "base/storage.h"
#include "base/text.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <filesystem>

namespace bulkhead::os {

Result<Fd> open_file(const std::string &path, int flags, int directory) {
    Fd fd(openat(directory, path.c_str(), flags | O_CLOEXEC, 0600));
    if (!fd) {
        return fail_errno("cannot open {}", quote(path));
    }
    return fd;
}

// The fallback for a supervised sandbox, which has no openat2(2). The path must have no `..`.
static Fd open_by_component(const std::string &path, int root, int flags) {
    Fd fd(openat(root, root == AT_FDCWD ? "/" : ".", O_PATH | O_CLOEXEC));
    const std::vector<std::string> names = split(path, '/');
    for (auto name = names.begin(); fd && name != names.end(); ++name) {
        const int next = openat(fd.get(), name->c_str(), flags | (std::next(name) != names.end() ? O_DIRECTORY : 0));
        const int code = errno;
        fd = Fd(next);
        errno = code;
    }
    return fd;
}

static Result<Fd> open_without_links(const std::string &path, int root) {
    open_how how{.flags = O_PATH | O_CLOEXEC | O_NOFOLLOW | O_DIRECTORY, .resolve = RESOLVE_NO_SYMLINKS};
    how.resolve |= root != AT_FDCWD ? RESOLVE_IN_ROOT : 0;
    const auto open = [&] {
        Fd fd(static_cast<int>(syscall(SYS_openat2, root, path.c_str(), &how, sizeof(how))));
        return fd || errno != ENOSYS ? std::move(fd) : open_by_component(path, root, static_cast<int>(how.flags));
    };
    Fd fd = open(); // O_DIRECTORY triggers an automount
    if (!fd && errno == ENOTDIR) {
        how.flags &= ~O_DIRECTORY;
        fd = open();
    }
    if (!fd) {
        return fail_errno("cannot open {}", quote(path));
    }
    return fd;
}

Result<Fd> open_resolved(const std::string &path) {
    return blocking_call(path, Touch::name, [](const std::string &own) { return open_without_links(own, AT_FDCWD); });
}

Result<Fd> open_beneath(const Fd &root, const std::string &path) {
    return open_without_links(path, root.get());
}

Result<std::pair<Fd, std::vector<std::string>>> open_nearest(const std::string &path, const std::string &root) {
    const Fd top = root.empty() ? Fd() : TRY(open_file(root, O_PATH | O_DIRECTORY));
    const auto open_inside = [directory = top.get(), skipped = root.size()](const std::string &whole) {
        return open_without_links(whole.substr(skipped), directory);
    };
    for (std::string_view part = path;; part = parent_of(part)) {
        auto fd =
            top ? blocking_call(root + std::string(part), Touch::name, open_inside) : open_resolved(std::string(part));
        if (fd) {
            return std::pair(std::move(*fd), split(std::string_view(path).substr(part.size()), '/'));
        }
        if (part == "/" || fd.error().code == EMFILE || fd.error().code == ENFILE ||
            (top && fd.error().code == ETIMEDOUT)) {
            return Failure(fd.error());
        }
    }
}

bool is_directory(int fd) {
    struct statx status{};
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) == 0 && S_ISDIR(status.stx_mode);
}

Result<std::vector<std::string>> names_in(int directory) {
    const std::unique_ptr<DIR, int (*)(DIR *)> stream(fdopendir(fcntl(directory, F_DUPFD_CLOEXEC, 0)), closedir);
    std::vector<std::string> names;
    for (const dirent *entry = nullptr; stream && (errno = 0, entry = readdir(stream.get())) != nullptr;) {
        if (const std::string_view name = entry->d_name; name != "." && name != "..") {
            names.emplace_back(name);
        }
    }
    if (errno != 0) {
        return fail_errno("cannot list a directory");
    }
    std::ranges::sort(names);
    return names;
}

void allow_many_descriptors() {
    if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

std::vector<int> inherited_descriptors() {
    std::vector<int> fds;
    std::error_code unreadable;
    for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd", unreadable)) {
        if (const int fd = std::stoi(entry.path().filename()); fcntl(fd, F_GETFD) == 0) {
            fds.push_back(fd);
        }
    }
    return fds;
}

Result<std::string> read_all(int fd, size_t limit) {
    std::string text;
    std::array<char, 4096> block{};
    for (ssize_t size = 0; text.size() <= limit && (size = read(fd, block.data(), block.size())) != 0;) {
        if (size < 0) {
            return fail_errno("cannot read");
        }
        text.append(block.data(), size);
    }
    return text;
}

Result<std::string> read_file(const std::string &path, int directory) {
    auto text = read_all(TRY(open_file(path, O_RDONLY, directory)).get());
    return text ? std::move(text) : fail_with(text.error().code, "cannot read {}", quote(path));
}

Result<> write_file(const std::string &path, std::string_view text, int directory) {
    const auto written = write_all(TRY(open_file(path, O_WRONLY, directory)).get(), text);
    return written ? written : fail_with(written.error().code, "cannot write {}", quote(path));
}

Result<> replace_file(const std::string &path, std::string_view text, mode_t mode) {
    std::string temporary = std::filesystem::path(path).replace_filename(".new-XXXXXX");
    const Fd fd(mkostemp(temporary.data(), O_CLOEXEC));
    if (!fd) {
        return fail_errno("cannot write {}", quote(path));
    }
    struct stat old{};
    if (stat(path.c_str(), &old) == 0) {
        mode = old.st_mode & 0777;
        std::ignore = fchown(fd.get(), old.st_uid, old.st_gid); // fails without privilege
    }
    if (fchmod(fd.get(), mode) != 0 || !write_all(fd.get(), text) || fsync(fd.get()) != 0 ||
        rename(temporary.c_str(), path.c_str()) != 0) {
        const int code = errno;
        unlink(temporary.c_str());
        return fail_with(code, "cannot write {}", quote(path));
    }
    return {};
}

void remove_unfinished_replacements(const std::string &directory) {
    std::error_code missing;
    for (const auto &entry : std::filesystem::directory_iterator(directory, missing)) {
        if (entry.path().filename().native().starts_with(".new-")) {
            unlink(entry.path().c_str());
        }
    }
}

Result<sockaddr_un> socket_address(const std::string &path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.copy(address.sun_path, sizeof(address.sun_path) - 1) != path.size()) {
        return fail("the socket's path {} is longer than {} bytes", quote(path), sizeof(address.sun_path) - 1);
    }
    return address;
}

Result<> write_all(int fd, std::string_view text) {
    while (!text.empty()) {
        const ssize_t size = TEMP_FAILURE_RETRY(write(fd, text.data(), text.size()));
        if (size < 0) {
            return fail_errno("cannot write");
        }
        text.remove_prefix(size);
    }
    return {};
}

} // namespace bulkhead::os
