// The configuration and the mounts that a request is judged by. A bad folder leaves the last good one in force.
#pragma once

#include "base/fd.h"
#include "policy/folder/follower.h"
#include "policy/folder/site.h"

namespace bulkhead::gateway {

// The subjects of callers that are not confined, since making one costs more than most answers. Safe from any thread.
class Subjects {
  public:
    std::shared_ptr<const policy::Subject> of(const policy::Site &site, const policy::Project &project);

  private:
    std::mutex mutex_;
    std::map<std::string, std::shared_ptr<const policy::Subject>> kept_; // by project
};

struct Taken {
    policy::Config config;
    policy::Site site;
    PathMap<policy::AgentFile> agent_files;
    std::shared_ptr<Subjects> subjects = std::make_shared<Subjects>();
};

struct Snapshot {
    std::shared_ptr<const Taken> taken = std::make_shared<Taken>();
    std::shared_ptr<const policy::Mounts> mounts;

    bool operator==(const Snapshot &) const = default;
    [[nodiscard]] policy::Node node() const { return {taken->site.owners, *mounts, taken->agent_files}; }
};

class Snapshots {
  public:
    Snapshots(policy::AgentPaths paths, Notice notice);

    Result<> start();
    // Safe from any thread. What a `project` command, a new directory of a template or a mount has changed is seen at
    // once.
    Result<Snapshot> current();
    void on_tick();

    [[nodiscard]] policy::Quotas quotas() { return taken()->config.settings.quotas; }

  private:
    std::shared_ptr<const Taken> taken();
    Result<> take(policy::Config config);

    policy::AgentPaths paths_;
    Notice notice_;
    bool is_started_ = false; // before, an error is the caller's to report
    policy::Follower follower_;
    os::Fd mountinfo_;
    std::mutex mutex_;
    Snapshot snapshot_;
};

} // namespace bulkhead::gateway
