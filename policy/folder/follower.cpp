#include "policy/folder/follower.h"

#include "base/storage.h"
#include "base/text.h"
#include "policy/format/losses.h"

#include <malloc.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace bulkhead::policy {
namespace {

constexpr int rest_per_look = 20; // a large or remote folder takes at most this share of the time
constexpr int misses_to_be_sure = 16;
constexpr size_t most_edits = 1024; // more are taken with the whole folder, which then costs little more
constexpr int tries_at_start = 50;
constexpr auto pause_at_start = std::chrono::milliseconds(100);

std::vector<std::string> directories_of(const Discovered &discovered) {
    std::vector<std::string> directories;
    std::ranges::transform(discovered, std::back_inserter(directories), [](const auto &each) { return each.first; });
    return directories;
}

std::string first_few(const std::vector<std::string> &losses) {
    return losses.size() == 1 ? losses[0] : fmt::format("{}, and {} more", losses[0], losses.size() - 1);
}

} // namespace

Lookout::Errand Follower::errand_for(Lookout::Occasion occasion) const {
    Lookout::Errand errand{occasion, in_force_.size(), directories_of(taker_.discovered())};
    for (const auto &[directory, instances] : taker_.discovered()) {
        errand.size += instances.names.size();
    }
    for (const auto &[name, digest] : differing_) {
        errand.suspects.insert(name);
    }
    return errand;
}

Result<Follower::Sight> Follower::take_in(const Result<> &looked) {
    TRY(Result<>(looked));
    Lookout::Findings findings = lookout_.collect();
    are_names_local_ = findings.are_names_local && findings.listings.size() == listings_in_force_.size();
    const auto note = [&](const std::string &name, size_t digest, bool is_in_force) {
        is_in_force ? void(differing_.erase(name)) : void(differing_[name] = digest);
    };
    if (findings.is_whole) {
        differing_.clear();
        for (const auto &[name, version] : in_force_) {
            findings.versions.try_emplace(name);
        }
    }
    for (const auto &[name, version] : findings.versions) {
        const bool is_same = version == version_in(in_force_, name);
        note(name, is_same ? 0 : digest_of(name, version), is_same);
    }
    for (const auto &[directory, digest] : listings_in_force_) {
        const auto found = findings.listings.find(directory);
        const size_t now = found != findings.listings.end() ? found->second : digest;
        note(directory, now, now == digest);
    }
    if (std::exchange(findings.versions, {}).size() > most_edits) {
        malloc_trim(0);
    }
    Sight sight{findings.names, findings.intent ^ intent_in_force_};
    for (const auto &[name, digest] : differing_) {
        sight.folder += digest;
    }
    return sight;
}

// A file that is missed twice may have been back in between, unless its directory is as it was. But others' changes
// must not put a deletion off for ever.
void Follower::follow_changes(const Reading &reading) {
    std::erase_if(unchanged_, [&](const auto &each) { return !reading.changes.contains(each.first); });
    for (const auto &[name, change] : reading.changes) {
        Unchanged &met = unchanged_[name];
        met.times_missed = change.has_gone ? met.times_missed + 1 : 0;
        if (std::exchange(met.version, change.version) != change.version && met.times_missed < misses_to_be_sure) {
            met.since = Clock::now() - change.age;
        }
    }
}

// A change that has stayed the same for long enough is whole.
Result<> Follower::wait_for(const Reading &reading, bool has_losses) {
    const auto now = Clock::now();
    const auto for_losses = is_ordered_ || is_starting_ ? patience_.for_writers : patience_.for_losses;
    for (const auto &[name, change] : reading.changes) {
        auto patience = change.writers == Writers::unknown ? patience_.for_writers : std::chrono::milliseconds();
        patience = has_losses ? for_losses : patience;
        const bool is_open = change.writers == Writers::some;
        if (const auto until = unchanged_.at(name).since + patience; is_open || now < until) {
            pending_until_ = is_open ? now : until;
            return fail_as(EINPROGRESS, "{} {}", inert(reading.files.path_of(name)),
                           is_open ? "is being written" : "has just changed, and may not be whole");
        }
    }
    return {};
}

Result<> Follower::take_once_whole(Reading &reading,
                                   const std::function<Result<std::vector<std::string>>()> &find_losses,
                                   const std::function<Result<>()> &take) {
    follow_changes(reading);
    TRY(wait_for(reading, false));
    const std::vector<std::string> losses = TRY(find_losses());
    if (auto waited = wait_for(reading, !losses.empty()); !waited) {
        if (!is_ordered_ && std::exchange(announced_loss_, losses.at(0)) != losses.at(0)) {
            notice_(fmt::format("the config folder lacks {}; that takes effect once it has stayed so for {} s, or with "
                                "`bulkhead reload`",
                                first_few(losses), patience_.for_losses / std::chrono::seconds(1)));
        }
        return waited;
    }
    reading.changes.clear();
    TRY(take());
    if (!losses.empty()) {
        notice_(fmt::format("no `project` command removed {}, which is no longer in force", first_few(losses)));
    }
    serial_in_force_ = reading.serial;
    intent_in_force_ = reading.intent;
    unchanged_.clear();
    differing_.clear();
    announced_loss_.clear();
    judged_ = 0;
    return {};
}

Result<> Follower::read_and_take() {
    needs_whole_ = true;
    const auto directories = directories_of(taker_.discovered());
    Reading reading = TRY(os::watched([&]() -> Result<Reading> {
        seen_.names = TRY(digest_of_names(directory_, directories)); // first, so that a change made meanwhile is seen
        return read_folder(directory_, &in_force_);
    }));
    Config config;
    const auto find_losses = [&]() -> Result<std::vector<std::string>> {
        if (!reading.files.has_projects_directory && !is_ordered_ &&
            in_force_.upper_bound("projects/") != in_force_.end()) {
            return fail("{} has lost its projects/; if it is mounted, and all are meant to go, run `bulkhead reload`",
                        inert(directory_));
        }
        config = TRY(os::watched([&] { return parse_config(reading.files, taker_.discovered()); }));
        return reading.changes.empty() ? std::vector<std::string>() : taker_.losses(reading.files, config);
    };
    TRY(take_once_whole(reading, find_losses, [&] { return taker_.take(reading.files, std::move(config)); }));
    in_force_ = std::move(reading.versions);
    listings_in_force_.clear();
    for (const auto &[directory, instances] : taker_.discovered()) {
        listings_in_force_[directory] = digest_of(directory, instances);
    }
    are_names_local_ = needs_whole_ = false; // the first until the next look, since it may have other templates
    return {};
}

Result<> Follower::read_and_amend() {
    Edits edits;
    Selection selection{.serial = serial_in_force_};
    for (const auto &[name, digest] : differing_) {
        if (listings_in_force_.contains(name)) {
            edits.listed[name] = os::watched([&, &name = name] { return list_instances(name, {}); });
        } else {
            selection.names.insert(name);
        }
    }
    Reading reading = TRY(os::watched([&] { return read_folder(directory_, &in_force_, selection); }));
    if (!reading.files.has_projects_directory) {
        return bears_on_more("every project");
    }
    edits.written = std::move(reading.files);
    reading.files = {directory_};
    std::ranges::copy_if(reading.names, std::back_inserter(edits.removed),
                         [&](const std::string &name) { return !edits.written.texts.contains(name); });
    Change change;
    const auto find_losses = [&]() -> Result<std::vector<std::string>> {
        change = TRY(taker_.parse_edits(edits));
        return reading.changes.empty() ? std::vector<std::string>() : policy::find_losses(change.before, change.after);
    };
    TRY(take_once_whole(reading, find_losses, [&] { return taker_.take_edits(edits, std::move(change)); }));
    for (const std::string &name : reading.names) {
        in_force_.erase(name);
    }
    in_force_.merge(reading.versions);
    for (const auto &[directory, instances] : edits.listed) {
        listings_in_force_[directory] = digest_of(directory, instances);
    }
    return {};
}

Result<> Follower::report(Result<> result) {
    tally_.pending = !result && result.error().is_pending() ? result.error().message : "";
    if (!tally_.pending.empty()) {
        return result;
    }
    is_ordered_ = false;
    const std::string error = result ? "" : result.error().message;
    if (std::exchange(tally_.error, error) != error) {
        notice_(result ? "the config folder is in force again" : "the config folder is not taken: " + error);
    }
    return result;
}

Result<> Follower::take() {
    judged_.reset();
    pending_until_ = {};
    const bool may_amend = taker_.take_edits && !needs_whole_ && differing_.size() <= most_edits;
    auto result = may_amend ? read_and_amend() : bears_on_more("every project");
    if (!result && result.error().code == needs_whole_folder) {
        result = read_and_take();
        malloc_trim(0); // two configurations were in memory
    }
    tally_.taken += result ? 1 : 0;
    tally_.refused += !result && !result.error().is_pending() ? 1 : 0;
    return report(std::move(result));
}

Result<> Follower::take_if_changed(const Result<Sight> &sight) {
    if (!sight) {
        judged_.reset();
        return report(Failure(sight.error()));
    }
    const bool is_as_before = std::exchange(seen_, *sight) == *sight;
    if (sight->folder == judged_) {
        return tally_.error.empty() ? Result<>() : fail("{}", tally_.error);
    }
    if (is_as_before && Clock::now() < pending_until_) {
        return fail_as(EINPROGRESS, "{}", tally_.pending);
    }
    auto result = take();
    if (!result && (result.error().code == 0 ||
                    result.error().code == ENODATA)) { // another errno is the storage's or the kernel's, and may pass
        judged_ = sight->folder;
    }
    return result;
}

Result<> Follower::start(const ConfigFiles &earlier) {
    const std::scoped_lock lock(mutex_);
    for (const auto &[name, text] : earlier.texts) {
        in_force_[name].inode = UINT64_MAX; // so that it has changed, whether it is there or not
    }
    is_starting_ = true;
    auto result = take();
    for (int tries = 1; !result && result.error().is_pending() && tries < tries_at_start; tries++) {
        std::this_thread::sleep_for(pause_at_start);
        result = Clock::now() < pending_until_ ? result : take();
    }
    is_starting_ = false;
    return result;
}

Result<> Follower::reload() {
    const std::scoped_lock lock(mutex_);
    needs_whole_ = true;
    if (std::exchange(is_ordered_, true) && Clock::now() < pending_until_) {
        return fail_as(EINPROGRESS, "{}", tally_.pending);
    }
    return take();
}

Result<> Follower::look_and_take(Lookout::Occasion occasion) {
    return take_if_changed(take_in(lookout_.look(errand_for(occasion))));
}

Result<> Follower::reload_changes() {
    const std::scoped_lock lock(mutex_);
    const bool is_new = !std::exchange(is_ordered_, true);
    pending_until_ = is_new ? Clock::time_point() : pending_until_;
    auto result = look_and_take(is_new ? Lookout::Occasion::order : Lookout::Occasion::request);
    is_ordered_ = !result && result.error().is_pending();
    return result;
}

Result<> Follower::reload_if_changed() {
    const std::scoped_lock lock(mutex_);
    return look_and_take(Lookout::Occasion::request);
}

Result<> Follower::reload_if_names_changed() {
    std::unique_lock lock(mutex_);
    const auto directories = directories_of(taker_.discovered());
    const bool is_local = are_names_local_;
    lock.unlock();
    const auto digest = [&] { return digest_of_names(directory_, directories); };
    const size_t names = TRY(is_local ? digest() : os::watched(digest));
    lock.lock();
    return names == seen_.names ? Result<>() : look_and_take(Lookout::Occasion::request);
}

void Follower::on_tick() {
    const auto start = Clock::now();
    std::unique_lock lock(mutex_);
    if (start < next_look_) {
        return;
    }
    Lookout::Errand errand = errand_for(Lookout::Occasion::tick);
    lock.unlock();
    const auto looked = lookout_.look(std::move(errand));
    lock.lock();
    const auto sight = take_in(looked);
    next_look_ = sight ? start + (Clock::now() - start) * rest_per_look : start;
    // A change waits for one more look: others often follow, or an order to reload.
    if (sight && judged_ && sight->folder != judged_ && !std::exchange(has_seen_change_, true)) {
        return;
    }
    has_seen_change_ = false;
    if (const auto taken = take_if_changed(sight); !taken && sight && !judged_ && !taken.error().is_pending()) {
        next_look_ = start + (Clock::now() - start) * rest_per_look; // it will be tried again
    }
}

void Follower::take_again() {
    const std::scoped_lock lock(mutex_);
    judged_.reset();
    needs_whole_ = true;
}

bool Follower::is_in_force(const std::string &name, const Version &version) const {
    const std::scoped_lock lock(mutex_);
    return tally_.error.empty() && judged_ && version_in(in_force_, name) == version;
}

Follower::Tally Follower::tally() const {
    const std::scoped_lock lock(mutex_);
    return tally_;
}

} // namespace bulkhead::policy
