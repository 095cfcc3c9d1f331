// Keeps what is in force in step with the config folder and with the filesystems.
#pragma once

#include "agent/daemon.h"
#include "agent/metrics/health.h"
#include "agent/projects/projects.h"
#include "agent/projects/watcher.h"
#include "agent/workloads/sandboxes.h"

namespace bulkhead::daemon {

// The folder's configuration, or else the last good one.
Result<policy::Config> read_config_to_start(const Options &options);

class Configuration {
  public:
    struct Parts {
        const Options &options;
        const kernel::Programs &programs;
        const os::Cgroups &cgroups;
        Projects &projects;
        const Sandboxes &sandboxes;
        metrics::Health &health;
    };

    explicit Configuration(const Parts &parts) : parts_(parts) {}

    // Puts the folder in force or, failing that, the last good configuration.
    Result<> start();
    Result<> match_existing_cgroups() const;

    // On an error what was in force stays.
    Result<> reload();
    Result<> reload_if_changed();

    // The two steps of control::AddRootRequest.
    Result<> expect_root(const std::string &project, const std::string &path);
    Result<> add_root(const std::string &project, const std::string &path);

    [[nodiscard]] int mounts_fd() const { return watcher_.mounts_fd(); }
    void on_mounts();
    void on_tick();

    [[nodiscard]] const std::string &reload_error() const { return reload_error_; }
    // Why the rules may not match the filesystems or the cgroups as they are now.
    [[nodiscard]] const std::string &anchor_error() const { return anchor_error_; }

  private:
    Result<> apply(const policy::ConfigFiles &files);
    void anchor_again();
    void keep_for_restart(const Result<> &saved) const;
    [[nodiscard]] policy::Fingerprint fingerprint() const;
    [[nodiscard]] std::string names_version() const;

    Parts parts_;
    Watcher watcher_;
    bool is_running_ = false, must_match_ = false;
    policy::Fingerprint read_, pending_; // at the last reload, and at the last look
    std::string names_read_;             // the version of projects/ when `read_` was last seen to hold
    policy::ConfigFiles expected_;       // one file, as it will be with the expected root
    std::chrono::steady_clock::time_point next_look_;
    std::string reload_error_, anchor_error_;
};

} // namespace bulkhead::daemon
