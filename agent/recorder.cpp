#include "agent/recorder.h"

#include "agent/workloads/events.h"

namespace bulkhead::daemon {
namespace {

using std::chrono::steady_clock;

constexpr size_t batch_size = 512;
constexpr size_t rounds_to_drain = BH_RING_SIZE / (sizeof(bh_event) + BH_SHORT_TEXT + BH_NAME_SIZE) / batch_size + 1;
constexpr auto idle_check = std::chrono::seconds(10);
constexpr auto whole_check = std::chrono::hours(6); // a write finds only the damage that it touches

} // namespace

Result<> Recorder::start(const kernel::Programs &programs) {
    reader_ = TRY(kernel::EventReader::open(programs, [this](const bh_event &event, std::string_view texts) {
        batch_.push_back(decode_event(event, texts, registry_));
    }));
    record();        // opens the store before anyone asks about it
    is_busy_ = true; // until its first check
    thread_ = std::jthread([this](const std::stop_token &stop) { work(stop); });
    return {};
}

void Recorder::set_report(denials::AgentReport report) {
    const std::scoped_lock lock(mutex_);
    report_ = std::move(report);
}

void Recorder::add(std::vector<denials::Denial> denials) {
    constexpr size_t max_added = 16 * batch_size;
    const std::scoped_lock lock(mutex_);
    for (denials::Denial &denial : denials) {
        health_.count_relayed(denial.enforced, {denial.project, denial.reason, denial.operation}, denial.count);
        if (added_.size() < max_added) {
            added_.push_back(std::move(denial));
        } else {
            health_.unstored++;
        }
    }
    reader_->wake();
}

bool Recorder::has_added() const {
    const std::scoped_lock lock(mutex_);
    return !added_.empty();
}

// A failed write needs no handling: readers see that the last report is out of date.
void Recorder::write_report() {
    std::unique_lock lock(mutex_);
    denials::AgentReport report = report_;
    lock.unlock();
    report.is_enforcing = health_.is_enforcing();
    if (store_ && (report != written_report_ || steady_clock::now() >= next_report_)) {
        static_cast<void>(store_->report(report));
        written_report_ = std::move(report);
        next_report_ = steady_clock::now() + denials::report_interval;
    }
}

void Recorder::catch_up(std::chrono::milliseconds timeout) const {
    for (const auto end = steady_clock::now() + timeout;
         (reader_->wait(0) || has_added() || is_busy_) && steady_clock::now() < end;) {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
}

void Recorder::work(const std::stop_token &stop) {
    auto next_check = steady_clock::now();
    auto next_whole_check = next_check;
    while (!stop.stop_requested()) {
        if (steady_clock::now() >= next_whole_check) {
            check_store();
            next_whole_check = steady_clock::now() + whole_check;
        }
        if (reader_->wait(200) || has_added() || steady_clock::now() >= next_check) {
            record();
            next_check = steady_clock::now() + idle_check;
        }
        write_report();
    }
    write_report();
    for (size_t round = 0; round < rounds_to_drain && (reader_->wait(0) || has_added()); round++) {
        record();
    }
}

// The store comes first, so that the log has its ids.
void Recorder::record() {
    is_busy_ = true;
    if (const std::scoped_lock lock(mutex_); !added_.empty()) {
        batch_ = std::exchange(added_, {});
    }
    reader_->consume(batch_size);
    Result<> stored = store_batch();
    if (StoreFile::is_damage(stored)) {
        set_store_health(stored);
        stored = store_batch();
    }
    health_.unstored += stored ? 0 : batch_.size();
    health_.unlogged += batch_.size() - log_(batch_);
    // Only a write shows that a full disk has room again.
    if (const Result<> result = stored ? trim() : stored; !result || !batch_.empty() || store_error().empty()) {
        set_store_health(result);
    }
    batch_.clear();
    is_busy_ = false;
}

Result<> Recorder::open_store() {
    if (file_.make_if_missing() || !store_) {
        store_.reset();
        store_ = TRY(denials::StoreWriter::open(file_.path()));
        next_report_ = {};
    }
    return {};
}

Result<> Recorder::store_batch() {
    TRY(open_store());
    return batch_.empty() ? Result<>() : store_->add(batch_);
}

Result<> Recorder::trim() {
    const policy::Retention retention = file_.retention();
    health_.evicted += TRY(store_->trim(retention));
    health_.store_bytes = TRY(store_->size());
    health_.store_capacity = retention.max_size;
    return {};
}

void Recorder::check_store() {
    is_busy_ = true;
    if (const auto checked = store_ ? store_->check() : Result<>(); StoreFile::is_damage(checked)) {
        set_store_health(checked);
        set_store_health(store_batch());
    }
    is_busy_ = false;
}

void Recorder::set_store_health(const Result<> &result) {
    if (StoreFile::is_damage(result)) {
        store_.reset();
    }
    health_.is_store_up = result.has_value();
    file_.set_outcome(result);
}

} // namespace bulkhead::daemon
