#include "agent/access_recorder.h"

#include "agent/store_file.h"
#include "agent/workloads/events.h"
#include "base/text.h"

#include <poll.h>
#include <sys/eventfd.h>

namespace bulkhead::daemon {

using std::chrono::milliseconds;

constexpr size_t accesses_per_batch = 4096;

Result<> AccessRecorder::open(const kernel::Programs &programs) {
    ring_ = TRY(kernel::AccessRing::open(programs));
    waker_ = os::Fd(eventfd(0, EFD_CLOEXEC));
    return waker_ ? Result<>() : fail_errno("cannot make an eventfd");
}

void AccessRecorder::start() {
    thread_ = std::jthread([this](const std::stop_token &stop) { work(stop); });
}

void AccessRecorder::set_retention(const policy::Retention &retention) {
    const std::scoped_lock lock(mutex_);
    retention_ = retention;
}

Result<> AccessRecorder::add(std::vector<denials::Access> accesses) {
    std::unique_lock lock(mutex_);
    if (added_.size() < accesses_per_batch) {
        std::ranges::move(accesses, std::back_inserter(added_));
        eventfd_write(waker_.get(), 1);
        // The agent's loop waits here, so not for long.
        if (is_stored_.wait_for(lock, milliseconds(50), [this] { return added_.empty(); })) {
            return {};
        }
    }
    return store_error_.empty() ? pending("the store of accesses is slow") : fail("{}", store_error_);
}

void AccessRecorder::catch_up(milliseconds timeout) const {
    const uint64_t written = ring_.written();
    const bh_access_losses lost = ring_.losses();
    eventfd_write(waker_.get(), 1);
    std::unique_lock lock(mutex_);
    is_stored_.wait_for(lock, timeout, [&] {
        return ring_.freed() >= written && ring_.losses().stored >= lost.no_room + lost.no_location;
    });
}

std::string AccessRecorder::store_error() const {
    const std::scoped_lock lock(mutex_);
    return store_error_;
}

void AccessRecorder::wait(bool for_ring, milliseconds timeout) const {
    std::array<pollfd, 2> ready = {{{waker_.get(), POLLIN}, {for_ring ? ring_.fd() : -1, POLLIN}}};
    if (eventfd_t count = 0;
        poll(ready.data(), ready.size(), static_cast<int>(timeout.count())) > 0 && ready[0].revents != 0) {
        eventfd_read(waker_.get(), &count);
    }
}

void AccessRecorder::work(const std::stop_token &stop) {
    const std::stop_callback wake(stop, [this] { eventfd_write(waker_.get(), 1); });
    while (!stop.stop_requested()) {
        ring_.follow_clock();
        const uint64_t before = ring_.freed();
        const Result<bool> has_more = record();
        set_store_health(has_more);
        if (!has_more) {
            wait(false, milliseconds(1000));
        } else if (!*has_more) { // after a batch it lets the next one gather, since each costs a sync of the disk
            const bool was_idle = ring_.freed() == before;
            wait(was_idle, milliseconds(was_idle ? 5000 : 20));
        }
    }
    // After a detach no agent would find them.
    for (const uint64_t end = ring_.written(); ring_.freed() < end && record();) {
    }
}

Result<bool> AccessRecorder::record() {
    std::unique_lock lock(mutex_);
    std::vector<denials::Access> batch = added_; // which keeps them until they are stored
    const auto added = static_cast<ptrdiff_t>(added_.size());
    lock.unlock();
    const uint64_t position = ring_.read(accesses_per_batch, [&](const bh_access &event, std::string_view texts) {
        decode_access(event, texts, registry_, batch);
    });
    const bh_access_losses losses = ring_.losses();
    const uint64_t lost = losses.no_room + losses.no_location;
    if (lost > losses.stored || unknown_losses_ != 0) {
        batch.push_back({.time = denials::now(),
                         .node = denials::node_name(),
                         .operation = denials::lost_operation,
                         .count = static_cast<int64_t>(lost - losses.stored) + unknown_losses_});
    }
    if (!batch.empty() || store_ || access(path_.c_str(), F_OK) == 0) { // a node that records nothing has no store
        TRY(store(batch));
    }
    unknown_losses_ = 0;
    lock.lock();
    ring_.free_up_to(position);
    ring_.set_stored_losses(lost);
    added_.erase(added_.begin(), added_.begin() + added);
    lock.unlock();
    is_stored_.notify_all();
    const bool is_untrimmed = store_ && TRY(trim());
    return is_untrimmed || batch.size() >= accesses_per_batch / 2;
}

Result<> AccessRecorder::store(std::vector<denials::Access> &batch) {
    if (make_store_file(path_) || !store_) {
        store_.reset();
        store_ = TRY(denials::AccessWriter::open(path_));
    }
    TRY(batch.empty() ? Result<>() : store_->add(batch));
    std::map<std::string, uint64_t> counts;
    for (const denials::Access &each : batch) {
        if (each.id != 0 && !each.path.empty()) {
            counts[each.owner_project]++;
        }
    }
    health_.count_recorded(counts);
    return {};
}

Result<bool> AccessRecorder::trim() {
    std::unique_lock lock(mutex_);
    const policy::Retention retention = retention_;
    lock.unlock();
    const auto [evicted, has_more] = TRY(store_->trim(retention));
    health_.evicted_accesses += evicted;
    health_.access_store_bytes = TRY(store_->size());
    health_.access_store_capacity = retention.max_size;
    return has_more;
}

void AccessRecorder::set_store_health(const Result<bool> &result) {
    std::string error =
        result ? "" : fmt::format("accesses are not stored in {}: {}", quote(path_), result.error().message);
    if (!result && result.error().code == EBADMSG) {
        store_.reset();
        error += set_store_aside(path_);
        unknown_losses_++;
        health_.damaged_access_stores++;
    }
    health_.is_access_store_up = result.has_value();
    std::unique_lock lock(mutex_);
    const bool is_new = std::exchange(store_error_, error) != error;
    lock.unlock();
    if (is_new && !result) {
        notice_(error);
    }
}

} // namespace bulkhead::daemon
