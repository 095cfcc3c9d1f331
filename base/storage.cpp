#include "base/storage.h"

#include "base/fd.h"
#include "base/mounts.h"
#include "base/path.h"
#include "base/text.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

namespace bulkhead::os {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

struct Worker {
    std::condition_variable finished;
    pid_t thread = 0;
    std::string path; // of the last call
    Touch touch = Touch::name;
    uint64_t calls = 0;
    bool is_in_call = false, is_done = false, is_abandoned = false;
    std::exception_ptr exception;
};

struct Stall {
    const Worker *worker; // null for a probe's
    Mount mount;
    std::string place;
};

// Unwinds a worker that was abandoned.
struct Abandoned {};

struct State {
    std::mutex mutex; // for the workers too
    std::vector<Stall> stalls;
    std::set<int> shared_fds = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    std::function<void()> on_advance = [] {};
};

State &state() {
    static auto *const never_destroyed = new State; // a worker may outlive main()
    return *never_destroyed;
}

thread_local Worker *own_worker = nullptr;

void keep_only(const std::set<int> &fds) {
    if (close_range(*fds.rbegin() + 1, ~0U, CLOSE_RANGE_UNSHARE) != 0) {
        return; // the table is still everyone's
    }
    int next = 0;
    for (const int fd : fds) {
        if (next < fd) {
            close_range(next, fd - 1, 0);
        }
        next = fd + 1;
    }
}

void work(const std::shared_ptr<Worker> &worker, std::function<void()> job) {
    std::unique_lock lock(state().mutex);
    own_worker = worker.get();
    worker->thread = gettid();
    keep_only(state().shared_fds);
    lock.unlock();
    try {
        job();
    } catch (...) {
        worker->exception = std::current_exception();
    }
    job = {}; // releases its Shared arguments, so that the caller can change them in place
    lock.lock();
    std::erase_if(state().stalls, [&](const Stall &stall) { return stall.worker == worker.get(); });
    worker->is_done = true;
    worker->finished.notify_one();
}

// A thread that only waits for a CPU says nothing of the storage.
bool is_runnable(pid_t thread) {
    return read_file(fmt::format("/proc/self/task/{}/stat", thread)).value_or("").find(") R ") != std::string::npos;
}

// A server hangs as a whole. A path on a local disk more often leads on through a symlink, so at first it alone stalls.
Stall stall_of(const Worker &worker) {
    const std::string_view path = worker.path;
    const Mount mount =
        mount_at(read_mounts().value_or(std::vector<Mount>()), worker.touch == Touch::name ? parent_of(path) : path);
    if (mount.type == "autofs") { // each name in it is another server's
        return {&worker, mount, std::string(path.substr(0, path.find('/', mount.point.size() + 1)))};
    }
    const bool is_again =
        mount.point != "/" && mount.type != "proc" && std::ranges::count(state().stalls, mount, &Stall::mount) != 0;
    return {&worker, mount, is_remote(mount) || is_again ? mount.point : worker.path};
}

[[noreturn]] void probe_each(const std::vector<Mount> &mounts, int answers) {
    dup2(answers, STDIN_FILENO);
    close_range(STDOUT_FILENO, ~0U, 0);
    std::vector<std::jthread> probes;
    probes.reserve(mounts.size());
    for (size_t index = 0; index < mounts.size(); index++) {
        probes.emplace_back([&, index] {
            struct statx status{};
            statx(AT_FDCWD, mounts[index].point.c_str(), AT_STATX_FORCE_SYNC | AT_NO_AUTOMOUNT, STATX_MTIME, &status);
            std::ignore = write(STDIN_FILENO, &index, sizeof(index));
        });
    }
    probes.clear();
    _exit(0);
}

} // namespace

Result<const std::string *> detail::begin_call(const std::string &path, Touch touch) {
    const std::scoped_lock lock(state().mutex);
    for (const Stall &stall : state().stalls) {
        if (is_within(path, stall.place) && (touch == Touch::contents || path != stall.mount.point)) {
            return fail_as(ETIMEDOUT, "the storage at {} does not answer", quote(stall.place));
        }
    }
    if (own_worker == nullptr) {
        return &path;
    }
    own_worker->path = path;
    own_worker->touch = touch;
    own_worker->calls++;
    own_worker->is_in_call = true;
    return &own_worker->path;
}

void detail::end_call() {
    if (own_worker == nullptr) {
        return;
    }
    const std::scoped_lock lock(state().mutex);
    own_worker->is_in_call = false;
    if (own_worker->is_abandoned) {
        throw Abandoned();
    }
}

bool detail::run_on_worker(std::function<void()> job, milliseconds deadline) {
    if (own_worker != nullptr) {
        job();
        return true;
    }
    const auto worker = std::make_shared<Worker>();
    std::thread(work, worker, std::move(job)).detach();
    std::unique_lock lock(state().mutex);
    auto progress = steady_clock::now();
    for (uint64_t calls = 0; !worker->finished.wait_for(lock, deadline / 8, [&] { return worker->is_done; });) {
        if (std::exchange(calls, worker->calls) != worker->calls) {
            state().on_advance();
            progress = steady_clock::now();
        } else if (!worker->is_in_call) {
            progress = steady_clock::now();
        } else if (steady_clock::now() - progress >= deadline - deadline / 8 && !is_runnable(worker->thread)) {
            worker->is_abandoned = true;
            state().stalls.push_back(stall_of(*worker));
            return false;
        }
    }
    if (worker->exception) {
        std::rethrow_exception(worker->exception);
    }
    return true;
}

void share_with_workers(int fd) {
    const std::scoped_lock lock(state().mutex);
    state().shared_fds.insert(fd);
}

void while_workers_advance(std::function<void()> call) {
    const std::scoped_lock lock(state().mutex);
    state().on_advance = std::move(call);
}

// The probe runs in a grandchild, so that nobody waits for its end.
void probe_remote_mounts() {
    std::vector<Mount> mounts = read_mounts().value_or(std::vector<Mount>());
    std::erase_if(mounts, [](const Mount &mount) { return !is_remote(mount); });
    std::array<int, 2> ends{};
    if (mounts.empty() || pipe2(ends.data(), O_CLOEXEC) != 0) {
        return;
    }
    const Fd answers(ends[0]);
    const pid_t child = fork();
    if (child == 0) {
        fork() == 0 ? probe_each(mounts, ends[1]) : _exit(0);
    }
    close(ends[1]);
    if (child > 0) {
        TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
    }
    std::set<size_t> answered;
    for (pollfd readable{answers.get(), POLLIN}; poll(&readable, 1, storage_deadline.count()) > 0;) {
        size_t index = 0;
        if (read(answers.get(), &index, sizeof(index)) <= 0) {
            return;
        }
        answered.insert(index);
    }
    const std::scoped_lock lock(state().mutex);
    for (size_t index = 0; index < mounts.size(); index++) {
        if (!answered.contains(index)) {
            state().stalls.push_back({nullptr, mounts[index], mounts[index].point});
        }
    }
}

void wait_for_mount(std::string_view path) {
    const std::scoped_lock lock(state().mutex);
    std::erase_if(state().stalls,
                  [&](const Stall &stall) { return stall.worker == nullptr && is_within(path, stall.place); });
}

std::vector<std::string> stalled_places() {
    const std::scoped_lock lock(state().mutex);
    // The call may never return after `umount -l`, and must not count against the next mount there. A probe's stall
    // stays: its command soon ends, and may have entered a namespace in which every mount has a new id.
    if (const auto mounts = state().stalls.empty() ? std::vector<Mount>() : read_mounts()) {
        std::erase_if(state().stalls, [&](const Stall &stall) {
            return stall.worker != nullptr && std::ranges::count(*mounts, stall.mount) == 0;
        });
    }
    std::set<std::string> places;
    for (const Stall &stall : state().stalls) {
        places.insert(stall.place);
    }
    return {places.begin(), places.end()};
}

} // namespace bulkhead::os
