// The file of a store, of denials or of accesses, with what its writer's thread shares with the agent's loop.
#pragma once

#include "agent/daemon.h"
#include "policy/format/settings.h"

#include <mutex>

namespace bulkhead::daemon {

class StoreFile {
  public:
    // `contents` names what it stores, in the plural.
    StoreFile(std::string path, std::string contents, Notice notice)
        : path_(std::move(path)), contents_(std::move(contents)), notice_(std::move(notice)) {}

    [[nodiscard]] const std::string &path() const { return path_; }
    [[nodiscard]] bool make_if_missing() const; // and returns whether it was

    void set_retention(const policy::Retention &retention);
    [[nodiscard]] policy::Retention retention() const;

    // Takes the outcome of the latest write, and logs a new error. A damaged file is renamed, so close it first.
    void set_outcome(const Result<> &outcome);
    [[nodiscard]] std::string error() const;

    static bool is_damage(const Result<> &outcome) { return !outcome && outcome.error().code == EBADMSG; }

  private:
    [[nodiscard]] std::string set_aside() const;

    std::string path_, contents_;
    Notice notice_;

    mutable std::mutex mutex_;
    policy::Retention retention_;
    std::string error_;
};

} // namespace bulkhead::daemon
