// Keeps a workload from leaving a hook or a setting that git would run outside, in any repository that it can write.
//
// A git directory is one that is named .git, or that has `objects`, `refs` and either `HEAD` or `worktrees`. Git obeys
// no other. In each, the settings and the hooks are either the user's or harmless: the workload cannot write them, and
// a directory is inspected before it becomes one.
#pragma once

#include "sandbox/checkout/checkout.h"
#include "sandbox/checkout/git_settings.h"

namespace bulkhead::sandbox {

enum class GitFile {
    ordinary,
    settings,  // `config` or `config.worktree`, which git replaces by its lock file
    lock,      // that lock file
    commondir, // which leads to another directory's settings
    hooks,     // a directory of hooks, or an ancestor of one
    hook,
};

class GitGuard {
  public:
    explicit GitGuard(GitRules rules) : rules_(std::move(rules)) {}

    [[nodiscard]] GitFile kind_of(const std::string &path) const;
    [[nodiscard]] bool is_git_directory(const std::string &path) const;
    [[nodiscard]] bool may_hold_secrets(const std::string &path) const;
    // Whether the user's rules let the workload write the file, and only this guard does not.
    [[nodiscard]] bool is_only_guarded(const std::string &path) const;

    // For an access that decide() allows. It reads the disk.
    [[nodiscard]] policy::Verdict check(const policy::Question &question) const;
    // Whether check() could race with another sandbox's changes to the disk.
    [[nodiscard]] bool depends_on_disk(const policy::Question &question) const;
    // Call it before creating a name. If that completes a git directory, `config` becomes a copy nobody has open.
    Result<> prepare_for(const std::string &new_path) const;
    Result<> check_settings(const std::string &file, std::string_view text) const;

    // Also protects the hooks and includes that the user has added since the start. Nothing loses its protection.
    void follow_changes();

  private:
    [[nodiscard]] bool completes_git_directory(const std::string &new_path) const;
    [[nodiscard]] std::string refusal_of_new_name(const std::string &path, policy::Action action, bool is_plain) const;
    [[nodiscard]] std::string refusal_of_source(const std::string &path, const policy::Question &question) const;
    [[nodiscard]] std::string refusal_of_new_repository(const std::string &directory, bool is_git_directory) const;
    [[nodiscard]] std::string signature() const;

    GitRules rules_;
    PathMap<bool> later_files_;
    std::string signature_;
};

} // namespace bulkhead::sandbox
