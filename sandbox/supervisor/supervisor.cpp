#include "sandbox/supervisor/supervisor.h"

#include "sandbox/supervisor/filter.h"
#include "sandbox/supervisor/state.h"
#include "sandbox/supervisor/support.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

namespace bulkhead::sandbox {
namespace {

// One byte, and one descriptor.
class Message {
  public:
    explicit Message(int fd = -1) {
        cmsghdr *control = CMSG_FIRSTHDR(&header_);
        *control = {.cmsg_len = CMSG_LEN(sizeof(fd)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        std::memcpy(CMSG_DATA(control), &fd, sizeof(fd));
    }

    bool send(const os::Fd &channel) const { return sendmsg(channel.get(), &header_, MSG_NOSIGNAL) == 1; }

    os::Fd receive(const os::Fd &channel) {
        int fd = -1;
        if (TEMP_FAILURE_RETRY(recvmsg(channel.get(), &header_, MSG_CMSG_CLOEXEC)) == 1 &&
            header_.msg_controllen != 0) {
            std::memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&header_)), sizeof(fd));
        }
        return os::Fd(fd);
    }

  private:
    char byte_ = 0;
    iovec data_{&byte_, 1};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
    msghdr header_{
        .msg_iov = &data_, .msg_iovlen = 1, .msg_control = control_.data(), .msg_controllen = control_.size()};
};

std::vector<supervisor::InheritedFile> inherited_files() {
    std::vector<supervisor::InheritedFile> files;
    for (const int fd : os::inherited_descriptors()) {
        const int flags = fcntl(fd, F_GETFL);
        if (struct stat status{}; (flags & O_PATH) == 0 && (flags & O_ACCMODE) != O_ACCMODE &&
                                  fstat(fd, &status) == 0 && !S_ISDIR(status.st_mode)) {
            files.push_back({status.st_dev, status.st_ino, static_cast<unsigned>(flags & O_ACCMODE) + 1});
        }
    }
    return files;
}

// The reader of the workload's output must see EOF, and a stray write to descriptors 0 to 2 must reach no file.
void close_all_but(const std::set<int> &kept) {
    unsigned first = 0;
    for (const int fd : kept) {
        if (fd >= 0) {
            if (first < static_cast<unsigned>(fd)) {
                close_range(first, fd - 1, 0);
            }
            first = fd + 1;
        }
    }
    close_range(first, ~0U, 0);
    for (os::Fd filler; (filler = os::Fd(open("/", O_PATH))) && filler.get() <= STDERR_FILENO;) {
        static_cast<void>(filler.release());
    }
}

[[noreturn]] void supervise(const Plan &plan, Record record, const os::Fd &channel) {
    setsid();
    prctl(PR_SET_NAME, "bulkhead-super");
    // A workload that is told to stop still needs its files.
    for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGXFSZ}) {
        signal(number, SIG_IGN);
    }
    supervisor::State state{.plan = plan, .inherited = inherited_files(), .record = std::move(record)};
    close_all_but({channel.get(), state.record.descriptor(), state.record.lock(), state.waits.descriptor()});
    state.listener = Message().receive(channel);
    if (state.listener && chdir("/") == 0 &&
        (needs_ptrace_privilege() ? keep_only_ptrace_privilege() : drop_privileges())) {
        if (plan.spec.git) {
            state.git.emplace(*plan.spec.git);
        }
        supervisor::serve(state);
    }
    _exit(0);
}

} // namespace

Result<os::Fd> start_supervisor(const Plan &plan, Record record) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("cannot start the supervisor");
    }
    os::Fd ours(ends[0]);
    const os::Fd theirs(ends[1]);
    // Through a second fork, since a command may wait for all of its children.
    const pid_t child = fork();
    if (child == 0) {
        if (fork() == 0) {
            supervise(plan, std::move(record), theirs);
        }
        _exit(0);
    }
    if (child < 0) {
        return fail_errno("cannot start the supervisor");
    }
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
    return ours;
}

Result<> hand_over_calls(const Supervision &supervision, const os::Fd &channel) {
    prctl(PR_SET_DUMPABLE, 1); // after a change of user. It holds nothing that the command will not have
    const os::Fd listener = TRY(supervisor::install_filter(supervisor::filter_for(supervision)));
    return Message(listener.get()).send(channel) ? Result<>() : fail_errno("the supervisor has not started");
}

} // namespace bulkhead::sandbox
