// Watches a config folder, for the agent and for the gateway. It never waits for storage that hangs.
//
// Half of a file can be valid, and allow more than the whole. So a change is pending while a file is open for writing,
// and while it has changed too recently to rule that out. docs/agent.md has the rules.
#pragma once

#include "config/scanner.h"
#include "config/snapshot.h"

namespace bulkhead::config {

enum class Trigger {
    start,          // reads everything, and waits for a few seconds if that is pending
    tick,           // every second or two. It finds edits in place
    request,        // a caller needs the latest files
    reload_changes, // `reload --changed`. Like the next, it stays in effect until it succeeds or fails
    reload_all,     // `reload`
    fallback,       // the last delta could not be applied, so everything is read
};

// How long a changed file must have stayed the same.
struct Debounce {
    std::chrono::milliseconds for_writers = std::chrono::seconds(1);   // where they cannot be seen
    std::chrono::milliseconds for_removals = std::chrono::seconds(10); // unless a reload is forced
};

// What the agent's flags add to agent.yaml.
struct Overrides {
    std::vector<std::string> guard; // where there is one, the agent has exempted its own cgroup from every guard
    std::string metrics_address;

    void add_to(Settings &settings) const;
};

struct Change {
    Shared<FileDelta> files;
    ConfigDelta delta;
};

// Detects a `project` command or a template's new directory with a few calls of stat(), from any thread.
struct NamesProbe {
    std::string directory;
    std::vector<std::string> templates;
    bool is_local = false; // then it needs no worker, which would cost each of the gateway's requests a thread
    size_t digest = 0;

    [[nodiscard]] bool has_changed() const;
};

class Watcher {
  public:
    struct Stats {
        uint64_t applied = 0, refused = 0;
        std::string error;   // why the folder is not the active configuration
        std::string pending; // why it is not yet
    };

    Watcher(std::string directory, Notice notice, Overrides overrides = {}, Debounce debounce = {})
        : probe_{directory}, notice_(std::move(notice)), overrides_(std::move(overrides)), debounce_(debounce),
          scanner_(std::move(directory)) {}

    // Before the start: the files that were active before this process, against which removals are debounced.
    void set_previous(Shared<FileDelta> files);

    // How the folder differs from `active`, if it does. The caller applies that, and passes the outcome to finish().
    Result<std::optional<Change>> poll(Trigger trigger, const Shared<Snapshot> &active);
    Result<> finish(Result<> applied); // returns it

    // For files that come from elsewhere than poll(), such as the last good configuration.
    Result<ConfigDelta> parse_all(const Shared<FileDelta> &files, const Shared<Snapshot> &active) const;

    // Whether this version of a file, or its absence, is the active one.
    [[nodiscard]] bool is_active(const std::string &name, const std::string &version) const; // as Version::text()
    [[nodiscard]] const NamesProbe &probe() const { return probe_; }
    [[nodiscard]] const Stats &stats() const { return stats_; }

  private:
    using Clock = std::chrono::steady_clock;
    // The folder as it was read.
    struct Baseline {
        Shared<Versions> versions;
        std::map<std::string, size_t> listings; // as in Scan
        uint64_t serial = 0;                    // these two are as in Reading
        size_t intent = 0;
    };
    struct Timer {
        Version version;
        Clock::time_point since;
        int times_missing = 0; // in a row
    };

    size_t compare(Scan scan);
    Result<bool> needs_reading(Trigger trigger, bool is_newly_forced, const Snapshot &active);
    Result<Change> read(const Shared<Snapshot> &active);
    void update_timers(const Reading &reading);
    Result<> wait_for(const Reading &reading, bool has_removals);
    [[nodiscard]] std::vector<std::string> removals_in(const Change &change, const Shared<Snapshot> &active) const;
    Result<> report(Result<> result);

    NamesProbe probe_;
    Notice notice_;
    Overrides overrides_;
    Debounce debounce_;
    Scanner scanner_;
    Stats stats_;

    Baseline active_, offered_;               // the second has only what the last change has read
    std::vector<std::string> removals_;       // in that change
    std::map<std::string, size_t> differing_; // files and templates' directories that differ from `active_`
    std::map<std::string, Timer> timers_;     // of those files
    // Digests of `differing_`, where 0 means no difference: at the last scan, of the change that is being applied, and
    // of the last that was applied or refused for good.
    std::optional<size_t> seen_, current_, settled_;
    std::optional<Shared<FileDelta>> previous_;
    std::optional<Clock::time_point> tick_start_;
    Clock::time_point pending_until_, next_scan_;
    bool needs_full_ = true, is_starting_ = false, is_forced_ = false, has_seen_change_ = false;
    std::string announced_removal_;
};

} // namespace bulkhead::config
