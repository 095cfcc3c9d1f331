// Follows a config folder, for the agent and for the gateway. It polls, since inotify hears nothing of another
// machine's writes. Each function is safe from any thread.
#pragma once

#include "policy/folder/config_files.h"

#include <chrono>
#include <mutex>

namespace bulkhead::policy {

class Follower {
  public:
    // Whoever puts the folder in force. Neither function may call the follower.
    struct Taker {
        std::function<Result<>(const ConfigFiles &)> take;    // after an error, what was in force stays
        std::function<std::vector<std::string>()> discovered; // the directories of the templates in force
    };

    struct Tally {
        uint64_t taken = 0, refused = 0;
        std::string error; // why the folder is not what is in force
    };

    Follower(std::string directory, Taker taker, Notice notice)
        : directory_(std::move(directory)), taker_(std::move(taker)), notice_(std::move(notice)) {}

    Result<> reload();
    Result<> reload_if_changed();
    // Sees what a `project` command or a template's new directory changes, at a cost that does not grow with the
    // folder.
    Result<> reload_if_names_changed();
    // Call it every second or two. It finds edits in place.
    void on_tick();

    // Whether this file of the folder is as it was taken.
    [[nodiscard]] bool is_in_force(const std::string &path) const;
    // For a change to that one file, which the taker has put in force by itself.
    void took(const std::string &path, const std::string &version);

    [[nodiscard]] Tally tally() const;

  private:
    [[nodiscard]] std::string names_version() const;
    [[nodiscard]] Fingerprint fingerprint() const;
    Result<> take();
    Result<> take_if_changed();

    std::string directory_;
    Taker taker_;
    Notice notice_;
    mutable std::mutex mutex_;
    Fingerprint read_, pending_; // at the last reload, and at the last look
    std::string names_read_;     // when `read_` was last seen to hold
    std::chrono::steady_clock::time_point next_look_;
    Tally tally_;
};

} // namespace bulkhead::policy
