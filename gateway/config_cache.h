// The configuration and the mounts that a request is judged by. A bad folder leaves the last good one in force.
#pragma once

#include "config/path_watcher.h"
#include "config/watcher.h"
#include "policy/decision/decide.h"

#include <mutex>

namespace bulkhead::gateway {

// The subjects of callers that are not confined, since making one costs more than most answers. Safe from any thread.
class Subjects {
  public:
    std::shared_ptr<const policy::Subject> of(const site::Site &site, const policy::Project &project);

  private:
    std::mutex mutex_;
    std::map<std::string, std::shared_ptr<const policy::Subject>> kept_; // by project
};

struct LoadedConfig {
    Shared<config::Snapshot> snapshot;
    Shared<policy::Mounts> mounts;
    std::shared_ptr<Subjects> subjects;

    bool operator==(const LoadedConfig &) const = default;
    [[nodiscard]] policy::Node node() const { return {snapshot->site.owners, mounts, snapshot->agent_files}; }
};

// Each function but start() is safe from any thread.
class ConfigCache {
  public:
    ConfigCache(site::AgentPaths paths, Notice notice, config::Debounce debounce = {});

    Result<> start();
    // It has what a `project` command, a new directory of a template or a mount has just changed.
    Result<LoadedConfig> current();
    void on_tick();
    Result<> check_resolved(); // its error names no path, since anyone may ask for the health
    [[nodiscard]] policy::Quotas quotas();

  private:
    // These four need `reload_mutex_`.
    Result<> reload(config::Trigger trigger);
    Result<> apply(policy::ConfigDelta delta);
    void resolve_again();
    Result<> follow_mounts();

    site::AgentPaths paths_;
    Notice notice_;
    bool is_started_ = false; // before, an error is the caller's to report

    std::mutex reload_mutex_; // taken before `mutex_`
    config::Watcher watcher_;
    config::PathWatcher path_watcher_;
    Shared<config::Snapshot> active_;

    std::mutex mutex_; // for what requests read, so that they do not wait for a tick's scan
    LoadedConfig loaded_;
    std::string resolve_error_; // written under both locks
    Shared<config::NamesProbe> probe_;
    uint64_t mount_events_ = 0, followed_mount_events_ = 0;
};

} // namespace bulkhead::gateway
