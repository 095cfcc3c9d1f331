// The supervisor's threads, which receive the workload's calls and answer them.
#include "sandbox/supervisor/state.h"

#include <sched.h>
#include <sys/ioctl.h>

#include <condition_variable>
#include <thread>

namespace bulkhead::sandbox::supervisor {
namespace {

constexpr int max_attempts = 16;
constexpr int max_threads = 1024;
constexpr int max_receivers = 2; // each call wakes all of them

// From Linux 6.6: the caller and the supervisor take turns on one processor, which halves the cost of a call.
constexpr unsigned long notif_set_flags = SECCOMP_IOW(4, __u64);
constexpr unsigned long sync_wake_up = 1;

Result<Response> enter_domain(Call &call) {
    if (call.number(0) >= 0) { // or else it only changes what is logged
        TRY(call.state.domains.enter(call.task, TRY(call.task.descriptor(call.number(0)))));
    }
    return proceed();
}

Result<Response> handle(Call &call) {
    switch (call.operation) {
    case Operation::open:
        return open_file(call);
    case Operation::access:
        return check_access(call);
    case Operation::execute:
        return check_execution(call);
    case Operation::map:
    case Operation::protect:
        return check_mapping(call);
    case Operation::mkdir:
    case Operation::mknod:
    case Operation::symlink:
        return make_name(call);
    case Operation::remove:
        return remove_name(call);
    case Operation::link:
        return link_file(call);
    case Operation::rename:
        return rename_file(call);
    case Operation::truncate:
    case Operation::chmod:
    case Operation::chown:
    case Operation::set_times:
    case Operation::set_xattr:
    case Operation::remove_xattr:
        return change_metadata(call);
    case Operation::get_xattr:
        return get_xattr(call);
    case Operation::watch:
        return add_watch(call);
    case Operation::ioctl:
        return control_file(call);
    case Operation::bind:
    case Operation::connect:
    case Operation::socket_call:
        return use_socket(call);
    case Operation::chroot:
        call.state.has_seen_chroot = true;
        return proceed();
    case Operation::restrict:
        return enter_domain(call);
    }
    return error(ENOSYS);
}

Result<Response> response_for(State &state, const seccomp_notif &notification) {
    const auto decoded = decode(notification.data);
    if (!decoded) {
        return error(ENOSYS);
    }
    try {
        Call call(state, notification, decoded->first, decoded->second);
        for (int attempt = 0; attempt < max_attempts; attempt++) {
            if (auto answer = handle(call); answer || answer.error().code != retry_call) {
                return answer;
            }
        }
        return error(ESTALE);
    } catch (const std::exception &) {
        return error(ENOMEM);
    }
}

// The supervisor's copy is closed before the task goes on, which SECCOMP_ADDFD_FLAG_SEND would not wait for. It would
// outlast the task's own, and keep the file locked or too busy to execute.
Result<long> hand_over(int listener, uint64_t id, os::Fd file, bool closes_on_exec) {
    const seccomp_notif_addfd addfd{id, 0, static_cast<uint32_t>(file.get()), 0,
                                    closes_on_exec ? uint32_t{O_CLOEXEC} : 0};
    const int number = ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addfd);
    return number >= 0 ? Result<long>(number) : error(errno == EBADF ? EMFILE : errno);
}

void reply(int listener, uint64_t id, Result<Response> answer) {
    if (answer && answer->file) {
        const auto number = hand_over(listener, id, std::move(answer->file), answer->closes_on_exec);
        answer = number ? Result<Response>(Response{*number}) : Failure(number.error());
    }
    seccomp_notif_resp response{.id = id};
    if (!answer) {
        response.error = -(answer.error().code != 0 ? answer.error().code : EIO);
    } else {
        response.val = answer->value;
        response.flags = answer->proceeds ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0;
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response); // the task may have been killed
}

// One thread always waits for the next call, whatever the others wait for.
class Pool {
  public:
    explicit Pool(State &state) : state_(state) {}

    bool add_thread() {
        try {
            std::thread([this] { work(); }).detach();
        } catch (const std::system_error &) {
            return false;
        }
        threads_++;
        return true;
    }

  private:
    void work() {
        if (unshare(CLONE_FS) != 0) { // for a umask and a working directory of its own
            _exit(1);
        }
        for (seccomp_notif notification{};; notification = {}) {
            wait_for_turn();
            const bool has_call = ioctl(state_.listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &notification) == 0;
            pass_turn_on();
            if (has_call) {
                reply(state_.listener.get(), notification.id, response_for(state_, notification));
            }
        }
    }

    void wait_for_turn() {
        std::unique_lock lock(mutex_);
        spare_++;
        has_room_.wait(lock, [&] { return receivers_ < max_receivers; });
        spare_--;
        receivers_++;
    }

    void pass_turn_on() {
        const std::scoped_lock lock(mutex_);
        if (--receivers_ != 0) {
            return;
        }
        if (spare_ != 0) {
            has_room_.notify_one();
        } else if (threads_ < max_threads) {
            add_thread();
        }
    }

    State &state_;
    std::mutex mutex_;
    std::condition_variable has_room_;
    std::atomic<int> threads_ = 0;
    int receivers_ = 0, spare_ = 0;
};

} // namespace

void serve(State &state) {
    ioctl(state.listener.get(), notif_set_flags, sync_wake_up);
    static Pool pool(state); // its threads outlive this call
    if (pool.add_thread()) {
        state.waits.watch(state.listener.get());
    }
}

} // namespace bulkhead::sandbox::supervisor
