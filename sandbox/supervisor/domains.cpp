#include "sandbox/supervisor/domains.h"

#include <linux/kcmp.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <future>
#include <set>
#include <thread>

namespace bulkhead::sandbox::supervisor {
namespace {

Result<rlim_t> mark_of(pid_t task) {
    rlimit limit{};
    TRY(checked(prlimit(task, RLIMIT_LOCKS, nullptr, &limit)));
    return limit.rlim_max;
}

using Job = std::packaged_task<Result<long>()>;

// A job that is dropped breaks its promise.
void start_thread_for(Job job) {
    try {
        std::thread([own = std::move(job)]() mutable {
            if (unshare(CLONE_FS) == 0) {
                own();
            }
        }).detach();
    } catch (const std::system_error &) { // NOLINT(bugprone-empty-catch)
    }
}

Result<long> result_of(std::future<Result<long>> future) {
    try {
        return future.get();
    } catch (const std::exception &) {
        return error(EAGAIN);
    }
}

} // namespace

// A domain's thread only starts a thread for each call, which inherits the domain. So a blocked call holds up no other.
class Domains::Domain {
  public:
    // The calling thread is in the domain.
    Domain(os::Fd last_ruleset, std::set<rlim_t> enclosing_marks)
        : ruleset(std::move(last_ruleset)), enclosing(std::move(enclosing_marks)),
          thread_([this](const std::stop_token &stop) { serve(stop); }) {}

    Result<long> run(Job job) {
        auto future = job.get_future();
        {
            const std::scoped_lock lock(mutex_);
            jobs_.push_back(std::move(job));
        }
        has_job_.notify_one();
        return result_of(std::move(future));
    }

    const os::Fd ruleset;
    const std::set<rlim_t> enclosing; // with its own
    bool was_unused = false;

  private:
    void serve(const std::stop_token &stop) {
        for (std::unique_lock lock(mutex_); has_job_.wait(lock, stop, [&] { return !jobs_.empty(); });
             jobs_.pop_front()) {
            start_thread_for(std::move(jobs_.front()));
        }
    }

    std::mutex mutex_;
    std::condition_variable_any has_job_;
    std::deque<Job> jobs_;
    std::jthread thread_;
};

Domains::Domains() : unmarked_(mark_of(0).value_or(0)), next_mark_(std::min<rlim_t>(unmarked_, INT32_MAX)) {}

Result<std::shared_ptr<Domains::Domain>> Domains::domain_of(pid_t task) {
    const std::scoped_lock lock(mutex_);
    const rlim_t mark = has_any_ ? TRY(mark_of(task)) : unmarked_;
    if (mark == unmarked_) {
        return nullptr;
    }
    const auto found = domains_.find(mark);
    return found != domains_.end() ? Result<std::shared_ptr<Domain>>(found->second) : error(EACCES);
}

bool Domains::is_nested(pid_t task) {
    const auto domain = domain_of(task);
    return !domain || *domain != nullptr;
}

bool Domains::may_trace(pid_t task, pid_t other) {
    if (!is_nested(task)) {
        return true;
    }
    const auto own = mark_of(task);
    const std::shared_ptr<Domain> others = domain_of(other).value_or(nullptr);
    return own && others && others->enclosing.contains(*own);
}

Result<long> Domains::perform(pid_t task, const std::function<long()> &system_call) {
    const std::shared_ptr<Domain> domain = TRY(domain_of(task));
    return domain ? domain->run(Job([&] { return checked(system_call()); })) : checked(system_call());
}

Result<> Domains::enter(const Task &task, os::Fd ruleset) {
    const std::shared_ptr<Domain> outer = TRY(domain_of(task.id()));
    // Each thread of a process enters by itself, and the first has marked them all.
    if (outer && syscall(SYS_kcmp, getpid(), getpid(), KCMP_FILE, outer->ruleset.get(), ruleset.get()) == 0) {
        return {};
    }
    std::unique_lock lock(mutex_);
    if (next_mark_ == 0) { // a limit can only be lowered
        return error(E2BIG);
    }
    const rlim_t mark = --next_mark_;
    lock.unlock();
    std::set<rlim_t> marks = outer ? outer->enclosing : std::set<rlim_t>();
    marks.insert(mark);
    std::shared_ptr<Domain> domain;
    Job job([&]() -> Result<long> {
        TRY(checked(syscall(SYS_landlock_restrict_self, ruleset.get(), 0)));
        domain = std::make_shared<Domain>(std::move(ruleset), std::move(marks));
        return 0;
    });
    if (outer) {
        TRY(outer->run(std::move(job)));
    } else {
        auto future = job.get_future();
        start_thread_for(std::move(job));
        TRY(result_of(std::move(future)));
    }
    lock.lock();
    forget_unused();
    has_any_ = true;
    domains_[mark] = std::move(domain);
    const rlimit limit{mark, mark};
    TRY(checked(prlimit(task.id(), RLIMIT_LOCKS, &limit, nullptr)));
    return {};
}

// A process that forks and ends during one listing can be missed, so a domain goes only when two have missed it.
void Domains::forget_unused() {
    if (domains_.size() < next_sweep_) {
        return;
    }
    const auto proc = os::open_file("/proc", O_RDONLY | O_DIRECTORY);
    const auto names = proc ? os::names_in(proc->get()) : Failure(proc.error());
    std::set<rlim_t> used;
    for (const std::string &name : names.value_or(std::vector<std::string>())) {
        used.insert(mark_of(static_cast<pid_t>(strtol(name.c_str(), nullptr, 10))).value_or(unmarked_));
    }
    std::erase_if(domains_, [&](const auto &each) {
        const bool is_unused = names && !used.contains(each.first);
        return std::exchange(each.second->was_unused, is_unused) && is_unused;
    });
    next_sweep_ = domains_.size() + 64;
}

} // namespace bulkhead::sandbox::supervisor
