#include "migrate/work.h"

#include <algorithm>
#include <future>

namespace bulkhead::migrate {

std::vector<std::string> for_each_session(const Work &work, const Step &step) {
    os::allow_many_descriptors();
    std::mutex mutex;
    auto next = work.plan.sessions.begin();
    std::vector<std::string> problems;
    const auto worker = [&] {
        for (std::unique_lock lock(mutex); next != work.plan.sessions.end();) {
            const auto &[session, project] = *next++;
            lock.unlock();
            const auto done = step(session, project);
            work.progress.sessions++;
            lock.lock();
            if (!done) {
                problems.push_back(done.error().message);
                next = done.error().code == ENOSPC ? work.plan.sessions.end() : next;
            }
        }
    };
    std::vector<std::future<void>> others(work.threads - 1);
    std::ranges::generate(others, [&] { return std::async(std::launch::async, worker); });
    worker();
    std::ranges::for_each(others, &std::future<void>::get);
    std::ranges::sort(problems);
    return problems;
}

} // namespace bulkhead::migrate
