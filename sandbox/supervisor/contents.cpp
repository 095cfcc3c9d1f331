// The calls that reach a file's contents.
#include "base/text.h"
#include "sandbox/supervisor/lookup.h"
#include "sandbox/supervisor/state.h"

#include <linux/major.h>
#include <sys/sysmacros.h>

#include <algorithm>

namespace bulkhead::sandbox::supervisor {
namespace {

// The supervisor leads a session, and must not get a terminal.
constexpr int own_flags = O_CLOEXEC | O_NOCTTY;

Response respond_with_fd(os::Fd file, int flags) {
    return {.file = std::move(file), .closes_on_exec = (flags & O_CLOEXEC) != 0};
}

Result<Response> respond_with_fd(const Result<long> &fd, int flags) {
    return fd ? Result<Response>(respond_with_fd(os::Fd(static_cast<int>(*fd)), flags)) : Failure(fd.error());
}

// Landlock refuses the workload an open for writing in the supervised trees. Elsewhere the kernel does it best: it
// knows the caller's terminal and its privileges.
bool may_proceed(const Call &call, const std::vector<std::string> &paths, int flags) {
    const int access = flags & O_ACCMODE;
    return (access == O_WRONLY || access == O_RDWR) && std::ranges::none_of(paths, [&](const std::string &path) {
               return call.state.plan.supervision.serves(path);
           });
}

Result<Response> create_file(Call &call, const Lookup &lookup, int flags, mode_t mode) {
    const std::vector<std::string> paths = TRY(paths_of(call, lookup));
    if (paths.empty()) {
        return error(ENOTDIR);
    }
    if (GitWrites *git = call.git_at(paths.front())) {
        if (auto memfd = TRY(git->create(call, lookup, paths.front(), mode))) {
            return respond_with_fd(std::move(*memfd), flags);
        }
    }
    TRY(call.check("mknod", {Action::create, paths.front()}));
    if (may_proceed(call, paths, flags)) {
        return proceed();
    }
    const auto fd = call.perform_creation(
        [&] { return openat(lookup.directory.get(), lookup.name.c_str(), flags | O_EXCL | own_flags, mode); });
    return !fd && fd.error().code == EEXIST && (flags & O_EXCL) == 0 ? error(retry_call) : respond_with_fd(fd, flags);
}

// /dev/tty stands for the terminal of whoever opens it.
Result<os::Fd> terminal_of(const Task &task) {
    constexpr size_t session_field = 3; // after the command's name, which may hold anything
    const std::string line = TRY(task.file("stat"));
    const std::vector<std::string> fields = split(line.substr(line.rfind(')') + 1), ' ');
    const dev_t device = std::stoul(fields.at(session_field + 1));
    std::vector<std::string> candidates;
    for (const std::string &process : {std::to_string(task.id()), fields.at(session_field)}) {
        for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
            candidates.push_back(fmt::format("/proc/{}/fd/{}", process, fd));
        }
    }
    candidates.insert(candidates.end(), {"/dev/console", fmt::format("/dev/pts/{}", minor(device))});
    for (const std::string &path : candidates) {
        os::Fd file(open(path.c_str(), O_PATH | O_CLOEXEC));
        if (struct stat status{};
            device != 0 && fstat(file.get(), &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == device) {
            return file;
        }
    }
    return error(ENXIO);
}

Result<Response> reopen(Call &call, Lookup lookup, const std::vector<std::string> &paths, int flags, mode_t mode) {
    if (S_ISCHR(lookup.status.st_mode) && lookup.status.st_rdev == makedev(5, 0)) {
        lookup.file = TRY(terminal_of(call.task));
    }
    const auto open = [&] {
        return openat(own_descriptors(), name_of(lookup.file).c_str(),
                      (flags & ~(O_CREAT | O_NOFOLLOW | ((flags & O_TMPFILE) == O_TMPFILE ? 0 : O_EXCL))) | own_flags,
                      mode);
    };
    if ((flags & O_TMPFILE) == O_TMPFILE) {
        return respond_with_fd(call.perform_creation(open), flags);
    }
    // A nested domain's helper thread may not trace the domain's processes. So it only tests that /proc is granted.
    if (const pid_t process = paths.empty() ? 0 : process_in(paths.front());
        process != 0 && call.state.domains.is_nested(call.task.id()) &&
        call.state.domains.may_trace(call.task.id(), process)) {
        TRY(respond_with_fd(call.perform([] { return ::open("/proc/version", O_RDONLY | O_CLOEXEC); }), 0));
        return respond_with_fd(checked(open()), flags);
    }
    const bool may_wait = (S_ISFIFO(lookup.status.st_mode) ||
                           (S_ISCHR(lookup.status.st_mode) && major(lookup.status.st_rdev) != MEM_MAJOR)) &&
                          (flags & O_NONBLOCK) == 0;
    const auto fd = may_wait ? call.perform_blocking(open) : call.perform(open);
    return !fd && fd.error().code == ESTALE ? error(retry_call) : respond_with_fd(fd, flags);
}

// The errors that the kernel returns before it checks permissions.
Result<> check_type(const Lookup &lookup, int flags) {
    if ((flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) {
        return error(EEXIST);
    }
    if ((flags & O_DIRECTORY) != 0 && !lookup.is_directory()) {
        return error(ENOTDIR);
    }
    if (lookup.is_symlink()) {
        return error(ELOOP);
    }
    const bool changes = (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != 0 && (flags & O_TMPFILE) != O_TMPFILE;
    return changes && lookup.is_directory() ? error(EISDIR) : Result<>();
}

Last last_for(int flags) {
    if ((flags & O_NOFOLLOW) != 0 || (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) {
        return Last::keep;
    }
    return (flags & O_DIRECTORY) != 0 ? Last::follow_directory : Last::follow;
}

// The name is tested first, since the guard is behind the lock that every change takes.
Result<std::optional<os::Fd>> censor_git_settings(Call &call, const Lookup &lookup,
                                                  const std::vector<std::string> &paths) {
    const std::optional<GitRules> &rules = call.state.plan.spec.git;
    if (!rules || paths.empty()) {
        return std::nullopt;
    }
    const std::string &path = paths.back();
    const std::string_view name = bulkhead::name_of(path);
    const bool may_be_settings = name == "config" || name == "config.lock" || name.starts_with("config.worktree");
    if ((!may_be_settings && !rules->censored.contains(path)) ||
        call.state.plan.subject.mounts.private_at(path) != nullptr) {
        return std::nullopt;
    }
    call.begin_change();
    return call.state.git->censor(lookup, path);
}

Result<> refuse_if_no_execute(const Call &call, const std::string &path) {
    const policy::Question question{Action::execute, path};
    const policy::Verdict verdict = call.ask(question);
    return verdict.reason == BH_NO_EXECUTE ? call.refuse("mmap", question, verdict) : Result<>();
}

} // namespace

Result<Response> open_file(Call &call) {
    const int flags = call.number(2);
    const auto mode = static_cast<mode_t>(call.arguments[3]);
    const bool creates = (flags & O_CREAT) != 0;
    const unsigned need =
        ((flags & O_ACCMODE) != O_WRONLY ? BH_READ : 0) | ((flags & (O_ACCMODE | O_TRUNC)) != 0 ? BH_WRITE : 0);
    const std::string path = TRY(call.task.text(call.arguments[1]));
    if (creates && (flags & O_DIRECTORY) != 0) {
        return error(EINVAL);
    }
    if (creates || (need & BH_WRITE) != 0) {
        call.begin_change();
    }
    Lookup lookup =
        TRY(look_up(call, call.number(0), path, creates && path.ends_with('/') ? Last::name : last_for(flags)));
    if (creates && lookup.has_slash && lookup.has_own_name()) {
        return error(EISDIR);
    }
    if (!lookup.file) {
        return creates ? create_file(call, lookup, flags, mode) : error(ENOENT);
    }
    TRY(check_type(lookup, flags));
    const bool is_inherited = (need & ~call.state.inherited_rights(lookup.status)) == 0;
    const std::vector<std::string> paths = is_inherited ? std::vector<std::string>() : TRY(paths_of(call, lookup));
    for (const std::string &each : paths) {
        for (const auto &[right, action] : {std::pair{BH_WRITE, Action::write}, {BH_READ, Action::read}}) {
            if ((need & right) != 0) {
                TRY(call.check("open", {.action = action, .path = each, .type = lookup.type()}));
            }
        }
    }
    if (auto censored = TRY(censor_git_settings(call, lookup, paths))) {
        return respond_with_fd(std::move(*censored), flags);
    }
    call.end_change();
    return may_proceed(call, paths, flags) ? proceed() : reopen(call, std::move(lookup), paths, flags, mode);
}

// access(2) opens nothing, so no refusal is recorded.
Result<Response> check_access(Call &call) {
    const Lookup lookup = TRY(look_up_at(call, call.number(2)));
    const int mode = call.number(3) & (lookup.is_directory() ? ~X_OK : ~0);
    if (call.state.inherited_rights(lookup.status) != 0) {
        return proceed();
    }
    for (const std::string &path : TRY(paths_of(call, lookup))) {
        for (const auto &[bit, action] :
             {std::pair{R_OK, Action::read}, {W_OK, Action::write}, {X_OK, Action::execute}}) {
            if (const policy::Verdict verdict = (mode & bit) != 0 ? call.ask({action, path}) : policy::Verdict();
                verdict.refuses()) {
                return error(verdict.error());
            }
        }
    }
    return proceed();
}

// Nobody can execute a program for another process. See "What the supervisor cannot do" in docs/supervisor.md.
Result<Response> check_execution(Call &call) {
    const Lookup lookup = TRY(look_up_at(call, call.number(2)));
    if (S_ISREG(lookup.status.st_mode)) {
        TRY(call.check("exec", Action::execute, lookup));
    }
    return proceed();
}

// `no_execute` guards against accidents: code that already runs can copy the bytes.
Result<Response> check_mapping(Call &call) {
    if (call.operation == Operation::map) {
        const Lookup lookup = TRY(look_up_at(call, of_descriptor));
        for (const std::string &path : TRY(paths_of(call, lookup))) {
            TRY(refuse_if_no_execute(call, path));
        }
        return proceed();
    }
    const uint64_t start = call.arguments[0];
    for (const std::string &line : split(TRY(call.task.file("maps")), '\n')) {
        char *rest = nullptr;
        const uint64_t first = strtoull(line.c_str(), &rest, 16);
        if (const size_t path = line.find('/');
            path != std::string::npos && first < start + call.arguments[2] && strtoull(rest + 1, nullptr, 16) > start) {
            TRY(refuse_if_no_execute(call, line.substr(path)));
        }
    }
    return proceed();
}

} // namespace bulkhead::sandbox::supervisor
