#include "sandbox/relay/reporter.h"

#include "api/client.h"

#include <thread>

namespace bulkhead::relay {

Reporter::Reporter(sandbox::Labels labels, os::Fd record, os::Fd uses)
    : labels_(std::move(labels)), uses_(std::move(uses)), record_(sandbox::Record::continue_in(std::move(record))) {
    if (labels_.cgroup != 0) {
        std::thread([cgroup = labels_.cgroup] { static_cast<void>(api::ask(api::RefusalsRequest{cgroup})); }).detach();
    }
}

void Reporter::refuse(const policy::NetworkVerdict &verdict, const std::string &place, const std::string &method,
                      const Program &program) {
    const auto cut = [](const std::string &text) { return text.substr(0, api::max_refusal_text); };
    api::RelayRefusal refusal{verdict.name(),
                              method.empty() ? "connect" : "request",
                              method.empty() ? "connect" : method,
                              cut(place),
                              cut(verdict.rule),
                              program.name,
                              program.paths.empty() ? "" : cut(program.paths.front()),
                              program.pid,
                              verdict.is_enforced};
    std::unique_lock lock(mutex_);
    record_.add({labels_.project, "", labels_.session, refusal.reason, refusal.operation, refusal.access, refusal.path,
                 refusal.rule, refusal.comm, refusal.exe, refusal.pid, "relay", refusal.enforced});
    if (labels_.cgroup == 0) {
        return;
    }
    const auto same = std::ranges::find_if(waiting_, [&](const api::RelayRefusal &each) {
        return std::tie(each.reason, each.access, each.path, each.exe, each.enforced) ==
               std::tie(refusal.reason, refusal.access, refusal.path, refusal.exe, refusal.enforced);
    });
    if (same != waiting_.end() || waiting_.size() == api::max_batch) { // in a flood, only the count stays exact
        (same != waiting_.end() ? *same : waiting_.back()).count++;
    } else {
        waiting_.push_back(std::move(refusal));
    }
    if (!is_sending_) {
        try {
            std::thread(&Reporter::send_to_agent, this).detach();
            is_sending_ = true;
        } catch (const std::system_error &) { // the next refusal tries again
            return;
        }
        lock.unlock();
        flush(std::chrono::milliseconds(200));
    }
}

void Reporter::flush(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    sent_.wait_for(lock, timeout, [&] { return !is_sending_; });
}

// An agent that restarts gets them when it is back.
void Reporter::send_to_agent() {
    std::unique_lock lock(mutex_);
    while (!waiting_.empty()) {
        const api::RefusalsRequest request{labels_.cgroup, std::exchange(waiting_, {})};
        lock.unlock();
        Result<api::Client> agent;
        while (!(agent = api::Client::connect())) {
            std::this_thread::sleep_for(std::chrono::seconds(1));
        }
        static_cast<void>(agent->call(request));
        lock.lock();
    }
    is_sending_ = false;
    sent_.notify_all();
}

void Reporter::note_use(const policy::Destination &destination) {
    if (const std::scoped_lock lock(mutex_); uses_ && used_.insert(destination.text()).second) {
        static_cast<void>(os::write_all(uses_.get(), destination.text() + '\n'));
    }
}

} // namespace bulkhead::relay
