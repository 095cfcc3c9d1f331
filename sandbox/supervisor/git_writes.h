// The files that git must write inside the sandbox, and that the workload must never have open: it gets a memfd in
// their place, and the supervisor writes the real file.
#pragma once

#include "sandbox/checkout/git_guard.h"
#include "sandbox/supervisor/call.h"

namespace bulkhead::sandbox::supervisor {

class GitWrites {
  public:
    explicit GitWrites(GitRules rules) : guard(std::move(rules)) {}

    GitGuard guard;

    // For a call that is about to be made.
    policy::Verdict check(const policy::Question &question);

    // Creates the missing file, and returns its memfd. None for an ordinary file, or one that the guard will refuse.
    Result<std::optional<os::Fd>> create(Call &call, const Lookup &lookup, const std::string &path, mode_t mode);

    // A memfd with the text of the settings but for their secrets. None for another file, or one that has no secret.
    [[nodiscard]] Result<std::optional<os::Fd>> censor(const Lookup &lookup, const std::string &path) const;

    [[nodiscard]] bool is_own_lock(const Lookup &lookup, const std::string &path) const;
    // Writes the settings into the lock file, if they may replace the file's.
    Result<> commit(Call &call, const std::string &lock, const std::string &file);
    void forget(const std::string &lock) { locks_.erase(lock); }

    // `git init` toggles the owner's execute bit on the settings, to learn whether the filesystem has modes.
    [[nodiscard]] bool may_change_mode(const Lookup &lookup, const std::string &path, mode_t mode) const;

  private:
    struct Lock {
        os::Fd real, memfd;
    };

    PathMap<Lock> locks_;
};

} // namespace bulkhead::sandbox::supervisor
