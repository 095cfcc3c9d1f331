#include "sandbox/apply/processes.h"

#include "base/channel.h"
#include "base/text.h"
#include "sandbox/apply/namespace.h"
#include "sandbox/spec/identity.h"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

namespace bulkhead::sandbox {
namespace {

sigset_t set_of(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

std::optional<int> receive_number(const os::Channel &channel) {
    return to_integer<int>(channel.receive().value_or(os::Message()).text);
}

void send_number(const os::Channel &channel, int number) {
    static_cast<void>(channel.send(std::to_string(number))); // the other's end is noticed on receiving
}

// Waits for a signal or a message. Returns whether it is a signal, since one that is older must come first.
bool wait_for_signal(const os::Fd &signals, const os::Channel &channel, signalfd_siginfo &info) {
    std::array<pollfd, 2> sources = {{{signals.get(), POLLIN}, {channel.descriptor(), POLLIN}}};
    while (read(signals.get(), &info, sizeof(info)) <= 0) {
        if (sources[1].revents != 0) {
            return false;
        }
        poll(sources.data(), sources.size(), -1);
    }
    return true;
}

// A signal for the whole process group has reached the command already. Init is in that group, and has it pending.
void forward(int number, pid_t command) {
    const sigset_t set = set_of(number);
    const timespec no_wait{};
    const bool was_for_group = sigtimedwait(&set, nullptr, &no_wait) == number;
    if (!was_for_group || getpgid(command) != getpgrp()) {
        kill(command, number);
    }
}

// So that `pkill -f` sends it no signal, which would pass for the group's.
void rename_as_init() {
    constexpr std::string_view name = "init";
    prctl(PR_SET_NAME, std::string(name).c_str());
    if (const size_t size = os::read_file("/proc/self/cmdline").value_or("").size(); size > name.size()) {
        std::memset(program_invocation_name, 0, size);
        name.copy(program_invocation_name, name.size());
    }
}

[[noreturn]] void serve_as_init(const os::Channel &channel, pid_t command) {
    rename_as_init();
    prctl(PR_SET_DUMPABLE, 0);
    os::close_all_but({channel.descriptor()});
    const sigset_t children = set_of(SIGCHLD);
    const os::Fd signals(signalfd(-1, &children, SFD_NONBLOCK));
    for (signalfd_siginfo info{}; signals && chdir("/") == 0 && drop_privileges();) {
        if (!wait_for_signal(signals, channel, info)) {
            const std::optional<int> number = receive_number(channel);
            if (!number) { // the caller's process was killed
                break;
            }
            forward(*number, command);
        }
        int status = 0;
        for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED | __WALL)) > 0;) {
            if (child == command) {
                send_number(channel, status);
            }
            if (child == command && (WIFEXITED(status) || WIFSIGNALED(status))) {
                _exit(0);
            }
        }
    }
    _exit(1);
}

class StandIn {
  public:
    StandIn(const os::Channel &channel, pid_t init) : channel_(channel), init_(init) {
        sigset_t all;
        sigfillset(&all);
        sigdelset(&all, SIGCHLD);
        signals_ = os::Fd(signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC));
    }

    // Returns the command's status, once the whole workload has ended.
    int wait() {
        std::optional<int> status;
        for (signalfd_siginfo info{}; !status || WIFSTOPPED(*status) || WIFCONTINUED(*status);) {
            if (wait_for_signal(signals_, channel_, info)) {
                if (info.ssi_signo != SIGCONT || info.ssi_code <= 0 || info.ssi_code == SI_KERNEL) { // see stop()
                    send_number(channel_, static_cast<int>(info.ssi_signo));
                }
            } else if (status = receive_number(channel_); !status) {
                break;
            } else if (WIFSTOPPED(*status)) {
                stop(WSTOPSIG(*status));
            }
        }
        int of_init = 0;
        TEMP_FAILURE_RETRY(waitpid(init_, &of_init, __WALL));
        // A shell inside cannot give the terminal back, since the group has no number there.
        if (const pid_t group = tcgetpgrp(terminal_.get()); was_in_foreground_ && group > 0 && kill(-group, 0) != 0) {
            tcsetpgrp(terminal_.get(), getpgrp());
        }
        return status.value_or(of_init);
    }

  private:
    // Init cannot signal a process outside. So its next message raises the SIGCONT, should the command go on first.
    void stop(int number) {
        const int socket = channel_.descriptor();
        const pid_t foreground = tcgetpgrp(terminal_.get());
        fcntl(socket, F_SETSIG, SIGCONT);
        fcntl(socket, F_SETOWN, getpid());
        fcntl(socket, F_SETFL, O_ASYNC);
        const sigset_t set = set_of(number);
        if (pollfd news{socket, POLLIN}; poll(&news, 1, 0) == 0) {
            const auto handler = signal(number, SIG_DFL);
            raise(number);
            sigprocmask(SIG_UNBLOCK, &set, nullptr);
            sigprocmask(SIG_BLOCK, &set, nullptr);
            signal(number, handler);
        }
        fcntl(socket, F_SETFL, 0);
        // A shell inside had the terminal for a group of its own.
        if (was_in_foreground_ && tcgetpgrp(terminal_.get()) == getpgrp() && getpgid(foreground) == foreground &&
            is_in_workload(foreground)) {
            tcsetpgrp(terminal_.get(), foreground);
        }
    }

    // Its NSpid has a number for each namespace that it is in.
    static bool is_in_workload(pid_t process) {
        const auto depth = [](const std::string &name) {
            const std::string status = os::read_file(fmt::format("/proc/{}/status", name)).value_or("");
            const size_t start = std::min(status.find("\nNSpid:"), status.size());
            return split(status.substr(start, status.find('\n', start + 1) - start), '\t').size();
        };
        return depth(std::to_string(process)) > depth("self");
    }

    const os::Channel &channel_;
    pid_t init_;
    os::Fd signals_;
    os::Fd terminal_{open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    bool was_in_foreground_ = tcgetpgrp(terminal_.get()) == getpgrp();
};

[[noreturn]] void end_with(int status) {
    if (WIFSIGNALED(status)) {
        prctl(PR_SET_DUMPABLE, 0); // any core file is the command's
        signal(WTERMSIG(status), SIG_DFL);
        const sigset_t set = set_of(WTERMSIG(status));
        sigprocmask(SIG_UNBLOCK, &set, nullptr);
        raise(WTERMSIG(status));
    }
    _exit(WEXITSTATUS(status));
}

// Signals that came for the command are not for this process, but a new one may end it.
void take_signals_again(const sigset_t &mask) {
    sigset_t all;
    sigfillset(&all);
    for (const timespec no_wait{}; sigtimedwait(&all, nullptr, &no_wait) > 0;) {
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    sigprocmask(SIG_SETMASK, &mask, nullptr);
}

} // namespace

Result<> try_pid_namespace() {
    const int code = errno_in_child(CLONE_NEWPID | (has_mount_privilege() ? 0 : CLONE_NEWUSER | CLONE_NEWNS), [] {
        const auto proc = new_proc();
        return proc ? 0 : proc.error().code;
    });
    if (code == ENOSPC) {
        return fail("the sysctl user.max_pid_namespaces is reached; root can raise it with sysctl -w");
    }
    return code == 0 ? Result<>()
                     : fail("cannot mount a new /proc: {}; a container must leave all of its own unmasked, as "
                            "--security-opt systempaths=unconfined does",
                            errno_text(code));
}

Result<> enter_pid_namespace(int kept, const std::function<void()> &at_exit) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("cannot make a socket");
    }
    const os::Channel outer{os::Fd(ends[0])};
    const os::Channel inner{os::Fd(ends[1])};
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask);
    // Not unshare(2), after which this process could start nothing outside. It sends no SIGCHLD, which may be ignored.
    const auto init =
        static_cast<pid_t>(syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNS, nullptr, nullptr, nullptr, nullptr));
    if (init < 0) {
        return fail_errno("cannot make a PID namespace");
    }
    if (init != 0) {
        os::close_all_but({STDERR_FILENO, outer.descriptor(), kept});
        const bool is_unprivileged = chdir("/") == 0 && drop_privileges();
        const int status = StandIn(outer, init).wait();
        take_signals_again(mask);
        if (is_unprivileged) {
            at_exit();
        }
        end_with(status);
    }
    TRY(attach(TRY(new_proc()), "/proc"));
    const auto on_child = signal(SIGCHLD, SIG_DFL);
    const pid_t command = fork();
    if (command < 0) {
        return fail_errno("cannot start a process");
    }
    if (command != 0) {
        serve_as_init(inner, command);
    }
    signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &mask, nullptr);
    return {};
}

} // namespace bulkhead::sandbox
