#include "sandbox/learn/trace.h"

#include "base/fd.h"
#include "base/text.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <filesystem>
#include <future>

namespace bulkhead::learn {
namespace {

constexpr int none = -1;

enum class Detail { none, open_flags, open_how, access_mode, socket_address }; // flags follow the path

struct Call {
    int number;
    Use use;
    int directory, path;
    Detail detail = Detail::none;
};

#ifdef __x86_64__
constexpr unsigned native_architecture = AUDIT_ARCH_X86_64;
#else
constexpr unsigned native_architecture = AUDIT_ARCH_AARCH64;
#endif

constexpr int sys_fchmodat2 = 452;

// The system calls that take a path, and the positions of their arguments. A call with two paths has two rows.
constexpr auto calls = std::to_array<Call>({
    {SYS_openat, Use::read, 0, 1, Detail::open_flags},
    {SYS_openat2, Use::read, 0, 1, Detail::open_how},
    {SYS_faccessat, Use::ask, 0, 1, Detail::access_mode},
    {SYS_faccessat2, Use::ask, 0, 1, Detail::access_mode},
    {SYS_execve, Use::execute, none, 0},
    {SYS_execveat, Use::execute, 0, 1},
    {SYS_inotify_add_watch, Use::read, none, 1},
    {SYS_mkdirat, Use::create, 0, 1},
    {SYS_mknodat, Use::create, 0, 1},
    {SYS_symlinkat, Use::create, 1, 2},
    {SYS_linkat, Use::change_name, 0, 1}, // a link may not gain rights
    {SYS_linkat, Use::create, 2, 3},
    {SYS_unlinkat, Use::change_name, 0, 1},
    {SYS_renameat, Use::change_name, 0, 1},
    {SYS_renameat, Use::change_name, 2, 3},
    {SYS_renameat, Use::create, 2, 3},
    {SYS_renameat2, Use::change_name, 0, 1},
    {SYS_renameat2, Use::change_name, 2, 3},
    {SYS_renameat2, Use::create, 2, 3},
    {SYS_truncate, Use::write, none, 0},
    {SYS_fchmod, Use::write, 0, none},
    {SYS_fchmodat, Use::write, 0, 1},
    {sys_fchmodat2, Use::write, 0, 1},
    {SYS_fchown, Use::write, 0, none},
    {SYS_fchownat, Use::write, 0, 1},
    {SYS_utimensat, Use::write, 0, 1},
    {SYS_setxattr, Use::write, none, 0},
    {SYS_lsetxattr, Use::write, none, 0},
    {SYS_fsetxattr, Use::write, 0, none},
    {SYS_removexattr, Use::write, none, 0},
    {SYS_bind, Use::create, none, 1, Detail::socket_address},
    {SYS_connect, Use::connect, none, 1, Detail::socket_address},
#ifdef __x86_64__
    {SYS_open, Use::read, none, 0, Detail::open_flags},
    {SYS_access, Use::ask, none, 0, Detail::access_mode},
    {SYS_creat, Use::open_or_create, none, 0},
    {SYS_mkdir, Use::create, none, 0},
    {SYS_mknod, Use::create, none, 0},
    {SYS_symlink, Use::create, none, 1},
    {SYS_link, Use::change_name, none, 0},
    {SYS_link, Use::create, none, 1},
    {SYS_unlink, Use::change_name, none, 0},
    {SYS_rmdir, Use::change_name, none, 0},
    {SYS_rename, Use::change_name, none, 0},
    {SYS_rename, Use::change_name, none, 1},
    {SYS_rename, Use::create, none, 1},
    {SYS_chmod, Use::write, none, 0},
    {SYS_chown, Use::write, none, 0},
    {SYS_lchown, Use::write, none, 0},
#endif
});

// For the calling thread and what it starts.
int listen_to_calls() {
    std::vector<sock_filter> program = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
                                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, native_architecture, 1, 0),
                                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
    for (const Call &call : calls) {
        program.insert(program.end(), {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<__u32>(call.number), 0, 1),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)});
    }
    program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    const long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    return fd < 0 ? -errno : static_cast<int>(fd);
}

// Up to the first page that is not mapped, and padded with NULs.
std::string memory_of(pid_t pid, uint64_t address, size_t size) {
    std::string bytes(size + 1, '\0');
    const iovec local{bytes.data(), size};
    const iovec remote{std::bit_cast<void *>(address), size};
    process_vm_readv(pid, &local, 1, &remote, 1, 0);
    return bytes;
}

std::string path_of(const seccomp_notif &notification, const Call &call) {
    const auto pid = static_cast<pid_t>(notification.pid);
    const auto &arguments = notification.data.args;
    std::string path;
    if (call.detail == Detail::socket_address) {
        const std::string address =
            memory_of(pid, arguments[call.path], std::min<size_t>(arguments[2], sizeof(sockaddr_un)));
        path = address.size() > 2 && address[0] == AF_UNIX ? address.substr(2) : "";
    } else if (call.path != none && arguments[call.path] != 0) {
        path = memory_of(pid, arguments[call.path], PATH_MAX);
    }
    path.resize(strlen(path.c_str()));
    const int fd = call.directory == none ? AT_FDCWD : static_cast<int>(arguments[call.directory]);
    if (path.starts_with('/') || (path.empty() && fd == AT_FDCWD)) {
        return path;
    }
    std::error_code closed;
    const auto base = std::filesystem::read_symlink(
        fd == AT_FDCWD ? fmt::format("/proc/{}/cwd", pid) : fmt::format("/proc/{}/fd/{}", pid, fd), closed);
    return base.is_absolute() ? (path.empty() ? base : base / path).native() : "";
}

void report_open(uint64_t flags, const std::string &path, const Report &report) {
    if ((flags & O_TMPFILE) == O_TMPFILE) {
        report(Use::write, path);
    } else if ((flags & O_CREAT) != 0) {
        report((flags & O_EXCL) != 0 ? Use::create : Use::open_or_create, path);
    } else if ((flags & O_PATH) == 0) {
        report((flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY ? Use::write : Use::read, path);
    }
}

void serve_one(int listener, const Report &report) {
    seccomp_notif notification{};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notification) != 0) {
        return; // its process has been signalled
    }
    for (const Call &call : calls) {
        const std::string path = call.number == notification.data.nr ? path_of(notification, call) : "";
        if (path.empty()) {
            continue;
        }
        uint64_t flags = call.detail == Detail::none ? 0 : notification.data.args[call.path + 1];
        if (call.detail == Detail::access_mode && (flags & (R_OK | X_OK)) == 0) {
            continue;
        }
        if (call.detail == Detail::open_how) {
            memory_of(static_cast<pid_t>(notification.pid), flags, sizeof(flags))
                .copy(reinterpret_cast<char *>(&flags), sizeof(flags));
        }
        call.detail == Detail::open_flags || call.detail == Detail::open_how ? report_open(flags, path, report)
                                                                             : report(call.use, path);
    }
    seccomp_notif_resp response{.id = notification.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

Result<int> spawn_and_wait(std::vector<std::string> &command, int output) {
    std::vector<char *> arguments = argv_of(command);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t pid = 0;
    const int code = posix_spawnp(&pid, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (code != 0) {
        return fail_with(code, "cannot execute {}", quote(command[0]));
    }
    int result = 0;
    int status = 0;
    for (pid_t ended = 0; (ended = TEMP_FAILURE_RETRY(wait(&status))) > 0;) {
        if (ended == pid) {
            result = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        }
    }
    return result;
}

} // namespace

Result<int> trace(std::vector<std::string> command, int output, const Report &report) {
    // Ctrl-C ends the command, and what it did until then still counts.
    signal(SIGINT, [](int) {});
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const os::Fd done(eventfd(0, EFD_CLOEXEC));
    // A thread takes the filter, so the listener is among our descriptors and this thread stays free.
    std::promise<int> listening;
    auto status = std::async(std::launch::async, [&]() -> Result<int> {
        const int listener = listen_to_calls();
        listening.set_value(listener);
        auto result = listener < 0 ? fail("cannot watch system calls: {}", errno_text(-listener))
                                   : spawn_and_wait(command, output);
        eventfd_write(done.get(), 1);
        return result;
    });
    const os::Fd listener(listening.get_future().get());
    for (std::array<pollfd, 2> fds = {{{done.get(), POLLIN}, {listener.get(), POLLIN}}}; fds[0].revents == 0;) {
        if (poll(fds.data(), fds.size(), -1) > 0 && (fds[1].revents & POLLIN) != 0) {
            serve_one(listener.get(), report);
        }
    }
    return status.get();
}

} // namespace bulkhead::learn
