// Keeps what is in force in step with the config folder and with the filesystems.
#pragma once

#include "agent/projects/name_service.h"
#include "agent/projects/projects.h"
#include "agent/projects/watcher.h"
#include "policy/folder/follower.h"
#include "policy/format/membership.h"

namespace bulkhead::daemon {

// What the agent's flags add to agent.yaml.
struct Overrides {
    std::vector<std::string> guard; // where there is one, the agent has released its own cgroup from every guard
    std::string metrics_address;
};

// The folder's settings, or else the last good configuration's.
Result<policy::Settings> read_settings_to_start(const policy::AgentPaths &paths, const Overrides &overrides);

class Configuration {
  public:
    // `match_cgroups` tries changed patterns on the cgroups that exist.
    Configuration(Projects &projects, const os::Cgroups &cgroups, Overrides overrides,
                  std::function<Result<>()> match_cgroups, Notice notice, policy::Follower::Patience patience = {});

    // Puts the folder in force or, failing that, the last good configuration.
    Result<> start();

    // On an error what was in force stays.
    Result<> reload() { return follower_.reload(); }
    Result<> reload_changes() { return follower_.reload_changes(); }
    Result<> reload_if_changed() { return follower_.reload_if_changed(); }

    // Before either gives up, it looks at the folder: another node may have just added the project. If `may_wait`, the
    // answer is pending for as long as that look is.
    Result<const policy::Project *> find(const std::string &name, bool may_wait = false);
    Result<const policy::Project *> match(const policy::Matcher &matches,
                                          bool may_wait = false); // null if none matches

    [[nodiscard]] NameService &names() { return names_; } // of the users and groups that it lists
    void guard_jobs_in(const std::string &scope);

    // Succeeds if the files that were `read` are those in force, and the edits need no more of the folder than those.
    Result<> vouch_for(const policy::Versions &read, const policy::Edits &edits) const;

    // Has `listener` called after each change of the projects in force, from within the call that made it.
    void on_change(std::function<void()> listener) { listeners_.push_back(std::move(listener)); }

    [[nodiscard]] int mounts_fd() const { return watcher_.mounts_fd(); }
    void on_mounts();
    void on_tick();

    [[nodiscard]] policy::Follower::Tally reloads() const { return follower_.tally(); }
    // The same on each node that has the same files in force.
    [[nodiscard]] std::string digest() const { return fmt::format("{:016x}", digest_).substr(0, 12); }
    // Why the rules may not match the filesystems or the cgroups as they are now.
    [[nodiscard]] const std::string &anchor_error() const { return anchor_error_; }

  private:
    Result<> apply(const policy::ConfigFiles &files, policy::Config config);
    Result<policy::Change> parse_edits(const policy::Edits &edits) const;
    Result<> apply_edits(const policy::Edits &edits, const policy::Change &change);
    void finish_change(bool patterns_differ, const Result<> &saved);
    bool follow_path(const std::string &path);
    Result<policy::Config> parse(const policy::ConfigFiles &files) const;
    [[nodiscard]] std::vector<std::string> find_losses(const policy::ConfigFiles &files,
                                                       const policy::Config &config) const;
    Result<> look_again(bool may_wait);
    Result<> check_agent_is_free(const policy::Config &config) const;
    void anchor_again();

    Projects &projects_;
    const os::Cgroups &cgroups_;
    Overrides overrides_;
    std::function<Result<>()> match_cgroups_;
    Notice notice_;
    policy::Follower follower_;
    Watcher watcher_;
    NameService names_;
    std::optional<policy::ConfigFiles> last_good_; // during the start
    std::vector<std::function<void()>> listeners_;
    bool is_running_ = false, must_match_ = false, must_anchor_ = false, is_saved_ = false;
    uint64_t digest_ = 0;
    std::string anchor_error_;
};

} // namespace bulkhead::daemon
