#include "sandbox/supervisor/lookup.h"

#include "base/mounts.h"
#include "base/text.h"
#include "sandbox/supervisor/state.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <charconv>
#include <csignal>

namespace bulkhead::sandbox::supervisor {
namespace {

constexpr int max_links = 40; // as in the kernel
constexpr ino_t top_of_proc = 1;
constexpr std::string_view deleted_mark = " (deleted)";

bool is_in_proc(const os::Fd &fd) {
    struct statfs filesystem{};
    return fstatfs(fd.get(), &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC;
}

Result<struct stat> status_of(const os::Fd &fd) {
    struct stat status{};
    TRY(checked(fstat(fd.get(), &status)));
    return status;
}

bool is_same(const struct stat &one, const struct stat &other) {
    return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

pid_t number_in(std::string_view name) {
    pid_t number = 0;
    return std::from_chars(name.begin(), name.end(), number).ptr == name.end() ? number : 0;
}

// readlink(2) gives no path longer than a page, so beyond that each name is searched for in its directory.
Result<std::string> real_path(const os::Fd &fd) {
    auto path = read_link(own_descriptors(), name_of(fd).c_str());
    std::string beneath;
    for (os::Fd above; !path && path.error().code == ENAMETOOLONG;) {
        const struct stat own = TRY(status_of(above ? above : fd));
        above = TRY(os::open_file("..", O_RDONLY | O_DIRECTORY, above ? above.get() : fd.get()));
        const std::vector<std::string> names = TRY(os::names_in(above.get()));
        const auto found = std::ranges::find_if(names, [&](const std::string &name) {
            struct stat status{};
            return fstatat(above.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 && is_same(status, own);
        });
        if (found == names.end() || beneath.size() > size_t{BH_MAX_DEPTH} * NAME_MAX) {
            return error(ENAMETOOLONG);
        }
        beneath.insert(0, '/' + *found);
        path = read_link(own_descriptors(), name_of(above).c_str());
    }
    return TRY(std::move(path)) + beneath;
}

// Refuses the supervisor's own directories in /proc, and those of processes that the task may not trace: the kernel and
// Landlock would let the supervisor into both.
Result<> refuse_other_process(const Call &call, const std::string &path, const os::Fd &fd, bool needs_tracing) {
    for (std::string_view part = path; part.size() > 1; part = parent_of(part)) {
        const pid_t number = number_in(bulkhead::name_of(part));
        if (number > 0 && tgkill(getpid(), number, 0) == 0 && is_in_proc(fd)) {
            return error(EACCES);
        }
    }
    const pid_t process = needs_tracing ? process_in(path) : 0;
    return process == 0 || call.state.domains.may_trace(call.task.id(), process) ? Result<>() : error(EACCES);
}

// A detached mount's paths start at its own root, and so may look like paths of any other mount.
Result<> refuse_foreign_mount(const os::Fd &fd, const std::string &path) {
    if (struct stat found{}; lstat(path.c_str(), &found) == 0 && is_same(found, TRY(status_of(fd)))) {
        return {};
    }
    struct statx status{};
    TRY(checked(statx(fd.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status)));
    const bool is_own =
        std::ranges::count(TRY(os::read_mounts()), std::to_string(status.stx_mnt_id), &os::Mount::id) != 0;
    return is_own ? Result<>() : error(EACCES);
}

bool is_memfd(const struct stat &status) {
    if (status.st_nlink != 0) {
        return false;
    }
    const auto probe = status_of(os::Fd(memfd_create("probe", MFD_CLOEXEC)));
    return probe && probe->st_dev == status.st_dev;
}

bool is_still_named(const Lookup &lookup) {
    struct stat now{};
    return fstatat(lookup.directory.get(), lookup.name.c_str(), &now, AT_SYMLINK_NOFOLLOW) == 0 &&
           is_same(now, lookup.status);
}

// The directory's path is read after the lookup, so with the name it may spell a place where the file has never been.
// Returns the file's own path if that is another.
Result<std::optional<std::string>> other_path_of(const Lookup &lookup, const std::string &named) {
    auto own = read_link(own_descriptors(), name_of(lookup.file).c_str());
    if (!own && own.error().code == ENAMETOOLONG) { // no call reads such a path at once, so it is read twice
        const bool holds = is_still_named(lookup) && child_of(TRY(real_path(lookup.directory)), lookup.name) == named;
        return holds ? Result<std::optional<std::string>>(std::nullopt) : error(retry_call);
    }
    std::string path = TRY(std::move(own));
    if (path == named || path == named + std::string(deleted_mark)) {
        return std::nullopt;
    }
    if (!is_still_named(lookup) || (path.ends_with(deleted_mark) && !named.ends_with(deleted_mark))) {
        return error(retry_call);
    }
    return std::optional(std::move(path));
}

class PathWalk {
  public:
    PathWalk(const Call &call, Last last) : call_(call), last_(last) {}

    Result<Lookup> run(int directory, const std::string &path) {
        if (path.empty()) {
            return error(ENOENT);
        }
        if (call_.state.has_seen_chroot) {
            root_ = TRY(call_.task.root());
            lookup_.is_in_own_namespace = false;
            lookup_.is_via_proc = true;
        }
        if (!path.starts_with('/')) {
            lookup_.directory = TRY(call_.task.open_path(directory));
            lookup_.is_in_own_namespace = false;
        }
        if (!TRY(skip_plain_directories(path))) {
            TRY(push(path));
        }
        while (!TRY(step())) {
        }
        return std::move(lookup_);
    }

  private:
    // Most paths have no symlink before their last name, and the kernel then takes all those steps at once.
    Result<bool> skip_plain_directories(const std::string &path) {
        const size_t slash = path.rfind('/');
        if (root_ || slash == std::string::npos || slash + 1 == path.size()) {
            return false;
        }
        const open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
        auto directory = owned(syscall(SYS_openat2, lookup_.directory ? lookup_.directory.get() : AT_FDCWD,
                                       path.substr(0, slash + 1).c_str(), &how, sizeof(how)));
        if (!directory) {
            return directory.error().code == ELOOP ? Result<bool>(false) : Failure(directory.error());
        }
        lookup_.directory = std::move(*directory);
        names_.push_back(path.substr(slash + 1));
        return true;
    }

    Result<> push(const std::string &path) {
        if (path.starts_with('/')) {
            lookup_.directory =
                TRY(owned(root_ ? fcntl(root_.get(), F_DUPFD_CLOEXEC, 0) : open("/", O_PATH | O_CLOEXEC)));
        }
        lookup_.has_slash |= names_.empty() && path.ends_with('/');
        std::vector<std::string> names = split(path, '/');
        if (names.empty()) {
            names.emplace_back(".");
        }
        std::move(names.rbegin(), names.rend(), std::back_inserter(names_));
        return {};
    }

    // Returns whether the walk has ended.
    Result<bool> step() {
        lookup_.name = std::move(names_.back());
        names_.pop_back();
        const bool is_last = names_.empty();
        if (root_ && lookup_.name == ".." && is_same(TRY(status_of(root_)), TRY(status_of(lookup_.directory)))) {
            lookup_.name = ".";
        }
        const bool wants_directory =
            !is_last || last_ == Last::follow_directory || (lookup_.has_slash && last_ != Last::name);
        const auto open = [&](int flags) {
            return owned(
                openat(lookup_.directory.get(), lookup_.name.c_str(), flags | O_PATH | O_NOFOLLOW | O_CLOEXEC));
        };
        auto next = open(wants_directory ? O_DIRECTORY : 0);
        if (next && !is_last) {
            lookup_.directory = std::move(*next);
            return false;
        }
        if (!next && wants_directory && next.error().code == ENOTDIR) {
            next = open(0);
        }
        if (!next) {
            return is_last && next.error().code == ENOENT ? Result<bool>(true) : Failure(next.error());
        }
        lookup_.status = TRY(status_of(*next));
        if (S_ISLNK(lookup_.status.st_mode) && (wants_directory || last_ == Last::follow)) {
            return follow(*next, wants_directory);
        }
        return arrive(std::move(*next), wants_directory);
    }

    Result<bool> arrive(os::Fd file, bool wants_directory) {
        if (wants_directory && !S_ISDIR(lookup_.status.st_mode)) {
            return error(ENOTDIR);
        }
        (names_.empty() ? lookup_.file : lookup_.directory) = std::move(file);
        return names_.empty();
    }

    Result<bool> follow(const os::Fd &link, bool wants_directory) {
        if (++links_ > max_links) {
            return error(ELOOP);
        }
        if (!is_in_proc(link)) {
            TRY(push(TRY(read_link(link.get(), ""))));
            return false;
        }
        lookup_.is_via_proc = true;
        if (TRY(status_of(lookup_.directory)).st_ino == top_of_proc) {
            TRY(push(TRY(target_in_proc(link))));
            return false;
        }
        // It leads to a file that a process has open, and not to a path.
        TRY(refuse_other_process(call_, TRY(real_path(lookup_.directory)), link, true));
        os::Fd file = TRY(owned(openat(lookup_.directory.get(), lookup_.name.c_str(), O_PATH | O_CLOEXEC)));
        lookup_.status = TRY(status_of(file));
        lookup_.directory = os::Fd();
        lookup_.is_in_own_namespace = false;
        return arrive(std::move(file), wants_directory);
    }

    Result<std::string> target_in_proc(const os::Fd &link) const {
        if (lookup_.name == "self") {
            return std::to_string(TRY(call_.task.process()));
        }
        if (lookup_.name == "thread-self") {
            return fmt::format("{}/task/{}", TRY(call_.task.process()), call_.task.id());
        }
        return read_link(link.get(), "");
    }

    const Call &call_;
    Last last_;
    os::Fd root_; // only after some process has called chroot(2)
    Lookup lookup_;
    std::vector<std::string> names_; // the last is next
    int links_ = 0;
};

} // namespace

Result<Lookup> look_up(const Call &call, int directory, const std::string &path, Last last) {
    return PathWalk(call, last).run(directory, path);
}

Result<Lookup> look_up_file(const Call &call, int directory, const std::string &path, Last last) {
    Lookup lookup = TRY(look_up(call, directory, path, last));
    return lookup.file ? Result<Lookup>(std::move(lookup)) : error(ENOENT);
}

Result<Lookup> look_up_at(const Call &call, int flags) {
    const int directory = call.number(0);
    const std::string path = (flags & of_descriptor) != 0 ? "" : TRY(call.task.text(call.arguments[1]));
    if (!path.empty() || (flags & (of_descriptor | AT_EMPTY_PATH)) == 0) {
        return look_up_file(call, directory, path, (flags & AT_SYMLINK_NOFOLLOW) != 0 ? Last::keep : Last::follow);
    }
    if ((flags & of_descriptor) != 0 && directory < 0) {
        return error(EBADF);
    }
    Lookup lookup{.file = TRY(call.task.open_path(directory)), .is_in_own_namespace = false};
    lookup.status = TRY(status_of(lookup.file));
    return lookup;
}

Result<std::vector<std::string>> paths_of(const Call &call, const Lookup &lookup) {
    const bool is_named = lookup.has_own_name();
    const os::Fd &known = is_named ? lookup.directory : lookup.file;
    const std::string path = TRY(real_path(known));
    if (!path.starts_with('/') || (!is_named && is_memfd(lookup.status))) {
        return std::vector<std::string>();
    }
    if (!lookup.is_in_own_namespace) {
        TRY(refuse_foreign_mount(known, path));
    }
    std::vector<std::string> paths = {is_named ? child_of(path, lookup.name) : path};
    if (!is_named && path.ends_with(deleted_mark)) {
        paths.push_back(path.substr(0, path.size() - deleted_mark.size()));
    }
    if (auto other = is_named && lookup.file ? TRY(other_path_of(lookup, paths.front())) : std::nullopt) {
        paths.push_back(std::move(*other));
    }
    TRY(refuse_other_process(call, paths.front(), lookup.file ? lookup.file : known, false));
    return paths;
}

pid_t process_in(std::string_view path) {
    constexpr std::string_view proc = "/proc/";
    return path.starts_with(proc) ? number_in(path.substr(proc.size(), path.find('/', proc.size()) - proc.size())) : 0;
}

} // namespace bulkhead::sandbox::supervisor
