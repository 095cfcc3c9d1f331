#include "sandbox/supervisor/waits.h"

#include "sandbox/supervisor/task.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include <array>
#include <csignal>

namespace bulkhead::sandbox::supervisor {
namespace {

constexpr int interruption = SIGUSR1;
constexpr int poll_interval_ms = 10;
constexpr int restart_after_handler = 512; // ERESTARTSYS, which the kernel replaces as it delivers the signal

void allow_interruption(bool is_allowed) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, interruption);
    pthread_sigmask(is_allowed ? SIG_UNBLOCK : SIG_BLOCK, &set, nullptr);
}

} // namespace

BlockingCalls::BlockingCalls() : wake_up_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) {};
    sigaction(interruption, &action, nullptr);
    allow_interruption(false);
}

long BlockingCalls::perform(uint64_t call, pid_t task, const std::function<long()> &system_call) {
    std::unique_lock lock(mutex_);
    const auto wait = waits_.insert(waits_.end(), {call, task, gettid()});
    eventfd_write(wake_up_.get(), 1);
    long value = 0;
    int code = 0;
    do {
        lock.unlock();
        allow_interruption(true);
        value = system_call();
        code = errno;
        allow_interruption(false);
        lock.lock();
    } while (value < 0 && code == EINTR && wait->error == 0);
    code = code == EINTR ? wait->error : code;
    waits_.erase(wait);
    lock.unlock();
    errno = code;
    return value;
}

// 0 while the call should go on.
int BlockingCalls::error_for(Wait &wait, int listener) {
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &wait.call) != 0) {
        return EINTR;
    }
    const std::string status = Task(wait.task).file("status").value_or("");
    const auto field = [&](const char *label) { return status_field(status, label, 16).value_or(0); };
    const uint64_t unblocked = ~field("SigBlk");
    const bool is_shared = (field("ShdPnd") & unblocked) != 0;
    if ((field("SigPnd") & unblocked) != 0 || (is_shared && field("Threads") == 1)) {
        return restart_after_handler;
    }
    // The kernel picks one thread for a process-wide signal. Any other thread would have taken it by now.
    wait.polls_with_signal = is_shared ? wait.polls_with_signal + 1 : 0;
    return wait.polls_with_signal > 2 ? EINTR : 0;
}

void BlockingCalls::watch(int listener) {
    std::array<pollfd, 2> sources = {{{listener, 0}, {wake_up_.get(), POLLIN}}};
    for (bool has_waits = false; (sources[0].revents & (POLLHUP | POLLNVAL)) == 0;) {
        sources[1].events = has_waits ? 0 : POLLIN;
        const bool is_due = poll(sources.data(), sources.size(), has_waits ? poll_interval_ms : -1) == 0;
        eventfd_t count = 0;
        eventfd_read(wake_up_.get(), &count);
        const std::scoped_lock lock(mutex_);
        has_waits = !waits_.empty();
        for (Wait &wait : waits_) {
            wait.error = is_due ? error_for(wait, listener) : wait.error;
            if (wait.error != 0) {
                tgkill(getpid(), wait.performer, interruption);
            }
        }
    }
}

} // namespace bulkhead::sandbox::supervisor
