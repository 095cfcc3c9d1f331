// Follows a config folder, for the agent and for the gateway. Each function is safe from any thread, and none waits for
// storage.
//
// Half of a file can be valid, and allow more than the whole. So whoever asks, a reading is pending while a file is
// open for writing, and while it has changed too recently to be sure of that. docs/agent.md has the rules.
#pragma once

#include "policy/folder/lookout.h"
#include "policy/format/change.h"

#include <mutex>

namespace bulkhead::policy {

class Follower {
  public:
    // Whoever puts the folder in force. None of these may call the follower.
    struct Taker {
        std::function<Result<>(const ConfigFiles &, Config)> take; // after an error, what was in force stays
        std::function<const Discovered &()> discovered;            // as it is in force
        std::function<std::vector<std::string>(const ConfigFiles &, const Config &)> losses; // against what is in force
        // With these two, a change to a few files costs only those. Either may fail with needs_whole_folder.
        std::function<Result<Change>(const Edits &)> parse_edits;
        std::function<Result<>(const Edits &, Change)> take_edits;
    };

    // For how long a changed file must have stayed the same.
    struct Patience {
        std::chrono::milliseconds for_writers = std::chrono::seconds(1); // where they cannot be seen
        std::chrono::milliseconds for_losses = std::chrono::seconds(10); // unless a reload was ordered
    };

    struct Tally {
        uint64_t taken = 0, refused = 0;
        std::string error;   // why the folder is not what is in force
        std::string pending; // why it is not yet
    };

    Follower(std::string directory, Taker taker, Notice notice, Patience patience)
        : directory_(std::move(directory)), taker_(std::move(taker)), notice_(std::move(notice)), patience_(patience),
          lookout_(directory_) {}

    // The first reload, which alone waits for one that is pending. `earlier` is what was in force before this process.
    Result<> start(const ConfigFiles &earlier);

    // An order. If it is pending, it stands until the folder is taken or refused.
    Result<> reload();
    Result<> reload_changes(); // the same, for only the files that have changed
    Result<> reload_if_changed();
    // Sees what a `project` command or a template's new directory changes, at a cost that does not grow with the
    // folder.
    Result<> reload_if_names_changed();
    // Call it every second or two. It finds edits in place.
    void on_tick();

    // Has the next look take the folder even if it is unchanged.
    void take_again();

    // Whether this file of the folder, or its absence, is as it was taken.
    [[nodiscard]] bool is_in_force(const std::string &name, const Version &version) const;

    [[nodiscard]] Tally tally() const;

  private:
    using Clock = std::chrono::steady_clock;

    // What one look at the folder gives.
    struct Sight {
        size_t names = 0;
        size_t folder = 0; // a digest of how it differs from what is in force, or 0

        bool operator==(const Sight &) const = default;
    };

    struct Unchanged {
        Version version;
        Clock::time_point since;
        int times_missed = 0; // in a row
    };

    [[nodiscard]] Lookout::Errand errand_for(Lookout::Occasion occasion) const;
    Result<Sight> take_in(const Result<> &looked);
    Result<> look_and_take(Lookout::Occasion occasion);
    Result<> take_if_changed(const Result<Sight> &sight);
    Result<> take();
    Result<> read_and_take();
    Result<> read_and_amend();
    Result<> take_once_whole(Reading &reading, const std::function<Result<std::vector<std::string>>()> &find_losses,
                             const std::function<Result<>()> &take);
    void follow_changes(const Reading &reading);
    Result<> wait_for(const Reading &reading, bool has_losses);
    Result<> report(Result<> result);

    std::string directory_;
    Taker taker_;
    Notice notice_;
    Patience patience_;
    Lookout lookout_;
    mutable std::mutex mutex_; // before the lookout's
    Versions in_force_;
    uint64_t serial_in_force_ = 0; // these two are as in Reading
    size_t intent_in_force_ = 0;
    std::map<std::string, size_t> listings_in_force_; // as in Findings
    std::map<std::string, size_t> differing_;         // files and templates' directories, each with a digest
    bool needs_whole_ = true;                         // the last reading of everything was not taken
    std::map<std::string, Unchanged> unchanged_;      // of the files that differ from those
    std::optional<size_t> judged_; // the digest of the folder that was last taken, or refused for its own faults
    Sight seen_;
    // Then a look at them needs no worker, which would cost each request a thread.
    bool are_names_local_ = false;
    Clock::time_point pending_until_, next_look_;
    bool is_starting_ = false, is_ordered_ = false, has_seen_change_ = false;
    std::string announced_loss_;
    Tally tally_;
};

} // namespace bulkhead::policy
