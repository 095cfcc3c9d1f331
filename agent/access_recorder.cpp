#include "agent/access_recorder.h"

#include "agent/workloads/events.h"

#include <poll.h>
#include <sys/eventfd.h>

namespace bulkhead::daemon {

using std::chrono::milliseconds;

constexpr size_t accesses_per_batch = 4096;
constexpr size_t max_requests = 2048; // as many as the server has connections

Result<> AccessRecorder::open(const kernel::Programs &programs) {
    ring_ = TRY(kernel::AccessRing::open(programs));
    waker_ = os::Fd(eventfd(0, EFD_CLOEXEC));
    stored_signal_ = os::Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    return waker_ && stored_signal_ ? Result<>() : fail_errno("cannot make an eventfd");
}

void AccessRecorder::start() {
    thread_ = std::jthread([this](const std::stop_token &stop) { work(stop); });
}

Result<> AccessRecorder::add(uint64_t request, std::vector<denials::Access> accesses) {
    const std::scoped_lock lock(mutex_);
    if (stored_requests_.erase(request) != 0) {
        return {};
    }
    if (const std::string error = file_.error(); !error.empty()) {
        return fail("{}", error);
    }
    if (added_.size() < max_requests && added_.emplace(request, std::move(accesses)).second) {
        eventfd_write(waker_.get(), 1);
    }
    return pending("the store of accesses is slow");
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
        set_store_health(has_more ? Result<>() : Failure(has_more.error()));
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
    std::vector<denials::Access> batch;
    std::vector<uint64_t> requests;
    for (const auto &[request, accesses] : added_) {
        requests.push_back(request);
        batch.insert(batch.end(), accesses.begin(), accesses.end());
    }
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
    if (!batch.empty() || store_ ||
        access(file_.path().c_str(), F_OK) == 0) { // a node that records nothing has no store
        TRY(store(batch));
    }
    unknown_losses_ = 0;
    lock.lock();
    ring_.free_up_to(position);
    ring_.set_stored_losses(lost);
    for (const uint64_t request : requests) {
        added_.erase(request);
        stored_requests_.insert(request);
    }
    while (stored_requests_.size() > max_requests) { // their callers have hung up
        stored_requests_.erase(stored_requests_.begin());
    }
    lock.unlock();
    if (!requests.empty()) {
        eventfd_write(stored_signal_.get(), 1);
    }
    is_stored_.notify_all();
    const bool is_untrimmed = store_ && TRY(trim());
    return is_untrimmed || batch.size() >= accesses_per_batch / 2;
}

Result<> AccessRecorder::store(std::vector<denials::Access> &batch) {
    if (file_.make_if_missing() || !store_) {
        store_.reset();
        store_ = TRY(denials::AccessWriter::open(file_.path()));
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
    const policy::Retention retention = file_.retention();
    const auto [evicted, has_more] = TRY(store_->trim(retention));
    health_.evicted_accesses += evicted;
    health_.access_store_bytes = TRY(store_->size());
    health_.access_store_capacity = retention.max_size;
    return has_more;
}

void AccessRecorder::set_store_health(const Result<> &result) {
    if (StoreFile::is_damage(result)) {
        store_.reset();
        unknown_losses_++;
        health_.damaged_access_stores++;
    }
    health_.is_access_store_up = result.has_value();
    file_.set_outcome(result);
}

} // namespace bulkhead::daemon
