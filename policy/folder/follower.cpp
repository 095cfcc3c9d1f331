#include "policy/folder/follower.h"

#include <malloc.h>

#include <utility>

namespace bulkhead::policy {
namespace {

constexpr int rest_per_look = 20; // a large or remote folder takes at most this share of the time

} // namespace

std::string Follower::names_version() const {
    std::string version = version_of(directory_ + "/projects");
    for (const std::string &directory : taker_.discovered()) {
        version += version_of(directory);
    }
    return version;
}

Fingerprint Follower::fingerprint() const {
    return config_fingerprint(directory_, taker_.discovered());
}

Result<> Follower::take() {
    names_read_ = names_version();
    read_ = pending_ = fingerprint(); // first, so that a change made during the reload is seen
    auto result = [&]() -> Result<> { return taker_.take(TRY(read_config_files(directory_))); }();
    malloc_trim(0); // two configurations were in memory
    (result ? tally_.taken : tally_.refused)++;
    const std::string error = result ? "" : result.error().message;
    if (std::exchange(tally_.error, error) != error) {
        notice_(result ? "the config folder is in force again" : "the config folder is not taken: " + error);
    }
    return result;
}

Result<> Follower::take_if_changed() {
    std::string names = names_version();
    if (fingerprint() != read_) {
        return take();
    }
    names_read_ = std::move(names);
    return tally_.error.empty() ? Result<>() : fail("{}", tally_.error);
}

Result<> Follower::reload() {
    const std::scoped_lock lock(mutex_);
    return take();
}

Result<> Follower::reload_if_changed() {
    const std::scoped_lock lock(mutex_);
    return take_if_changed();
}

Result<> Follower::reload_if_names_changed() {
    const std::scoped_lock lock(mutex_);
    return names_version() == names_read_ ? Result<>() : take_if_changed();
}

void Follower::on_tick() {
    const auto start = std::chrono::steady_clock::now();
    if (start < next_look_) {
        return;
    }
    const Fingerprint seen = fingerprint();
    next_look_ = start + (std::chrono::steady_clock::now() - start) * rest_per_look;
    const std::scoped_lock lock(mutex_);
    // It must look the same twice: half of a file can be valid, and allow more than the whole.
    if (std::exchange(pending_, seen) == seen && seen != read_) {
        static_cast<void>(take()); // it reports for itself
    }
}

bool Follower::is_in_force(const std::string &path) const {
    const std::scoped_lock lock(mutex_);
    const auto read = read_.find(path);
    return tally_.error.empty() && read != read_.end() && read->second == version_of(path);
}

void Follower::took(const std::string &path, const std::string &version) {
    const std::scoped_lock lock(mutex_);
    read_[path] = pending_[path] = version;
    names_read_ = names_version();
    tally_.taken++;
}

Follower::Tally Follower::tally() const {
    const std::scoped_lock lock(mutex_);
    return tally_;
}

} // namespace bulkhead::policy
