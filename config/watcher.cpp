#include "config/watcher.h"

#include "base/storage.h"
#include "base/text.h"
#include "policy/format/removals.h"
#include "site/instances.h"

#include <malloc.h>

#include <thread>

namespace bulkhead::config {
namespace {

constexpr int rest_per_scan = 20;        // a large or remote folder takes at most this share of the time
constexpr size_t max_delta_files = 1024; // for more, a full load costs little more

std::string first_of(const std::vector<std::string> &removals) {
    return removals.size() == 1 ? removals[0] : fmt::format("{}, and {} more", removals[0], removals.size() - 1);
}

} // namespace

void Overrides::add_to(Settings &settings) const {
    settings.guard.insert(settings.guard.end(), guard.begin(), guard.end());
    settings.metrics_address = metrics_address.empty() ? settings.metrics_address : metrics_address;
}

bool NamesProbe::has_changed() const {
    const auto now = is_local ? digest_of_names(directory, templates, true)
                              : os::with_io_timeout(digest_of_names, directory, templates, false);
    return now && *now != digest;
}

void Watcher::set_previous(Shared<FileDelta> files) {
    for (const auto &[name, text] : files->written.texts) {
        active_.versions.edit()[name].inode = UINT64_MAX; // so that it counts as changed, whether it is there or not
    }
    previous_ = std::move(files);
}

Result<std::optional<Change>> Watcher::poll(Trigger trigger, const Shared<Snapshot> &active) {
    const bool forces = trigger == Trigger::reload_changes || trigger == Trigger::reload_all;
    const bool is_newly_forced = forces && !std::exchange(is_forced_, true);
    is_starting_ = trigger == Trigger::start;
    needs_full_ |= trigger == Trigger::reload_all || trigger == Trigger::fallback;
    pending_until_ = is_newly_forced ? Clock::time_point() : pending_until_;
    if (trigger != Trigger::fallback && !TRY(needs_reading(trigger, is_newly_forced, active))) {
        return std::nullopt;
    }
    auto change = read(active);
    for (int tries = 1; is_starting_ && !change && change.error().is_pending && tries < 50; tries++) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        if (Clock::now() >= pending_until_) {
            change = read(active);
        }
    }
    previous_.reset();
    if (!change) {
        return Failure(finish(Failure(change.error())).error());
    }
    return std::optional(std::move(*change));
}

Result<bool> Watcher::needs_reading(Trigger trigger, bool is_newly_forced, const Snapshot &active) {
    const auto start = Clock::now();
    const bool is_tick = trigger == Trigger::tick;
    tick_start_ = is_tick ? std::optional(start) : std::nullopt;
    current_.reset();
    if (trigger == Trigger::start || trigger == Trigger::reload_all) {
        return start < pending_until_ ? pending(stats_.pending) : Result<bool>(true);
    }
    if (is_tick && start < next_scan_) {
        return false;
    }

    ScanRequest request{is_tick, is_newly_forced, active_.versions->size()};
    for (const auto &[directory, instances] : active.config.discovered) {
        request.templates.push_back(directory);
        request.size += instances.names.size();
    }
    for (const auto &[name, digest] : differing_) {
        request.suspects.insert(name);
    }
    auto scan = scanner_.scan(request);
    if (!scan) {
        settled_.reset();
        return Failure(report(Failure(scan.error())).error());
    }
    const NamesProbe probe{probe_.directory, request.templates, scan->are_names_local, scan->names};
    current_ = compare(std::move(*scan));
    if (is_tick) {
        next_scan_ = start + (Clock::now() - start) * rest_per_scan;
        // A change waits for one more tick, since others often follow, or a `reload`.
        has_seen_change_ = settled_ && current_ != settled_ && !has_seen_change_;
        if (has_seen_change_) {
            return false;
        }
    }

    const bool is_as_before = seen_ == current_ && probe_.digest == probe.digest;
    seen_ = current_;
    probe_ = probe;
    if (current_ == settled_) {
        is_forced_ = false;
        return stats_.error.empty() ? Result<bool>(false) : fail("{}", stats_.error);
    }
    return is_as_before && Clock::now() < pending_until_ ? pending(stats_.pending) : Result<bool>(true);
}

// Brings `differing_` up to date, and returns its digest.
size_t Watcher::compare(Scan scan) {
    if (scan.is_full) {
        differing_.clear();
        for (const auto &[name, version] : *active_.versions) {
            scan.versions.try_emplace(name);
        }
    }
    for (const auto &[name, version] : scan.versions) {
        version == version_in(active_.versions, name) ? void(differing_.erase(name))
                                                      : void(differing_[name] = digest_of(name, version));
    }
    for (const auto &[directory, digest] : active_.listings) {
        const size_t now = scan.listings.try_emplace(directory, digest).first->second;
        now == digest ? void(differing_.erase(directory)) : void(differing_[directory] = now);
    }
    if (std::exchange(scan.versions, {}).size() > max_delta_files) {
        malloc_trim(0);
    }
    size_t sum = scan.intent ^ active_.intent;
    for (const auto &[name, digest] : differing_) {
        sum += digest;
    }
    return sum;
}

Result<Change> Watcher::read(const Shared<Snapshot> &active) {
    settled_.reset();
    pending_until_ = {};
    FileDelta files;
    std::optional<Selection> selection;
    if (needs_full_ || differing_.size() > max_delta_files) {
        // First, so that a change made during the reading is seen afterwards.
        probe_.digest = TRY(os::with_io_timeout(digest_of_names, probe_.directory, probe_.templates, false));
    } else {
        selection = {.serial = active_.serial};
        for (const auto &[name, digest] : differing_) {
            active_.listings.contains(name)
                ? void(files.listed[name] = os::with_io_timeout(list_instances, name, Discovered()))
                : void(selection->names.insert(name));
        }
    }
    const auto read_changes = [](const std::string &directory, const Versions &known,
                                 const std::optional<Selection> &some) { return read_folder(directory, &known, some); };
    Reading reading = TRY(os::with_io_timeout(read_changes, probe_.directory, active_.versions, selection));
    needs_full_ = files.is_full = reading.is_full;
    update_timers(reading);
    TRY(wait_for(reading, false));
    if (!reading.files.has_projects_directory && !is_forced_ &&
        active_.versions->upper_bound("projects/") != active_.versions->end()) {
        return fail("{} has lost its projects/; if it is mounted, and all are meant to go, run `bulkhead reload`",
                    quote(probe_.directory));
    }

    files.written = std::exchange(reading.files, {probe_.directory});
    for (const std::string &name : reading.names) {
        if (!files.is_full && !files.written.texts.contains(name)) {
            files.removed.push_back(name);
        }
        reading.versions.try_emplace(name); // a deleted file has the empty version
    }
    Change change{std::move(files)};
    auto delta = needs_full_ ? TRY(parse_all(change.files, active)) : TRY(parse_delta(active->config, change.files));
    if (!delta) {
        needs_full_ = true;
        return read(active);
    }
    change.delta = std::move(*delta);

    removals_ = reading.changes.empty() ? std::vector<std::string>() : removals_in(change, active);
    if (auto waited = wait_for(reading, !removals_.empty()); !waited) {
        if (!is_forced_ && std::exchange(announced_removal_, removals_.at(0)) != removals_.at(0)) {
            notice_(fmt::format("the config folder lacks {}; that takes effect once it has stayed so for {} s, or with "
                                "`bulkhead reload`",
                                first_of(removals_), debounce_.for_removals / std::chrono::seconds(1)));
        }
        return Failure(waited.error());
    }
    offered_ = {std::move(reading.versions), {}, reading.serial, reading.intent};
    for (const auto &[directory, instances] : change.delta.after.discovered) {
        offered_.listings[directory] = digest_of(directory, instances);
    }
    return change;
}

Result<ConfigDelta> Watcher::parse_all(const Shared<FileDelta> &files, const Shared<Snapshot> &active) const {
    const auto parse = [](const FileDelta &all, const Snapshot &earlier) {
        return parse_config(all.written, earlier.config.discovered);
    };
    Config config = TRY(os::with_io_timeout(parse, files, active));
    overrides_.add_to(config.settings);
    return ConfigDelta::of_all(std::move(config));
}

std::vector<std::string> Watcher::removals_in(const Change &change, const Shared<Snapshot> &active) const {
    if (!is_starting_) {
        return find_removals(change.delta.is_full ? active->config : change.delta.before, change.delta.after);
    }
    if (!previous_ || (*previous_)->written.texts == change.files->written.texts) {
        return {};
    }
    return find_removals(parse_all(*previous_, active).value_or(ConfigDelta()).after, change.delta.after);
}

// A deleted file's timer restarts when its directory changes, since the file may have been recreated meanwhile. After
// 16 readings in a row without it the timer runs on, or other files' changes could put the deletion off for ever.
void Watcher::update_timers(const Reading &reading) {
    std::erase_if(timers_, [&](const auto &each) { return !reading.changes.contains(each.first); });
    for (const auto &[name, change] : reading.changes) {
        Timer &timer = timers_[name];
        timer.times_missing = change.is_deleted ? timer.times_missing + 1 : 0;
        if (std::exchange(timer.version, change.version) != change.version && timer.times_missing < 16) {
            timer.since = Clock::now() - change.age;
        }
    }
}

// Pending until every changed file is closed, and has stayed the same for long enough.
Result<> Watcher::wait_for(const Reading &reading, bool has_removals) {
    const auto now = Clock::now();
    const auto for_removals = is_forced_ || is_starting_ ? debounce_.for_writers : debounce_.for_removals;
    for (const auto &[name, change] : reading.changes) {
        const auto for_writers = change.writers == Writers::unknown ? debounce_.for_writers : Clock::duration();
        const auto until = timers_.at(name).since + (has_removals ? for_removals : for_writers);
        if (const bool is_open = change.writers == Writers::some; is_open || now < until) {
            pending_until_ = is_open ? now : until;
            return pending(quote(reading.files.path_of(name)) +
                           (is_open ? " is being written" : " has just changed, and may not be whole"));
        }
    }
    return {};
}

Result<> Watcher::finish(Result<> applied) {
    Baseline offered = std::exchange(offered_, {});
    const bool was_full = needs_full_;
    if (applied) {
        if (std::exchange(needs_full_, false)) {
            active_ = {};
            probe_.is_local = false; // until the next scan, since there may be other templates now
        }
        for (Versions &read = offered.versions.edit(); !read.empty();) {
            auto file = read.extract(read.begin());
            active_.versions.edit().erase(file.key());
            if (file.mapped() != Version()) {
                active_.versions.edit().insert(std::move(file));
            }
        }
        offered.listings.merge(active_.listings);
        active_ = {active_.versions, std::move(offered.listings), offered.serial, offered.intent};
        probe_.templates.clear();
        for (const auto &[directory, digest] : active_.listings) {
            probe_.templates.push_back(directory);
        }
        if (!removals_.empty()) {
            notice_(fmt::format("no `project` command removed {}, which is no longer in force", first_of(removals_)));
        }
        timers_.clear();
        differing_.clear();
        announced_removal_.clear();
        settled_ = 0;
        stats_.applied++;
    } else if (!applied.error().is_pending) {
        stats_.refused++;
        if (applied.error().code == 0) { // the files are at fault. An errno is the storage's or the kernel's
            settled_ = current_;
        } else if (tick_start_) {
            next_scan_ = *tick_start_ + (Clock::now() - *tick_start_) * rest_per_scan;
        }
    }
    if (was_full) {
        malloc_trim(0); // two configurations were in memory
    }
    return report(std::move(applied));
}

Result<> Watcher::report(Result<> result) {
    stats_.pending = !result && result.error().is_pending ? result.error().message : "";
    if (!stats_.pending.empty()) {
        return result;
    }
    is_forced_ = false;
    const std::string error = result ? "" : result.error().message;
    if (std::exchange(stats_.error, error) != error) {
        notice_(result ? "the config folder is in force again" : "the config folder is not taken: " + error);
    }
    return result;
}

bool Watcher::is_active(const std::string &name, const std::string &version) const {
    return stats_.error.empty() && settled_ && version_in(active_.versions, name).text() == version;
}

} // namespace bulkhead::config
