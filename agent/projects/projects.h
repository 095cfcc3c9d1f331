// Holds the active snapshot, and keeps the kernel's maps equal to it.
#pragma once

#include "agent/maps/publisher.h"
#include "agent/projects/persisted_state.h"

namespace bulkhead::daemon {

class Projects {
  public:
    Projects(maps::Locator &locator, maps::PinnedStore &pinned_store, maps::Publisher &publisher,
             maps::Registry &registry, site::AgentPaths agent);

    // As config::resolve_update(). A delta also fails if it changes which jobs are guarded.
    Result<config::Update> resolve(policy::ConfigDelta delta) const;
    // Compiles the update, publishes it to the kernel, and applies it to the snapshot. An error leaves both unchanged.
    Result<> publish(config::Update update);
    // For a start with no room for a second generation: the last agent's stays in force until publish() succeeds.
    Result<> keep_generation(config::Update update);

    // From the next full update on, the jobs in that cgroup are guarded until they are bound. Returns whether it is
    // new.
    bool guard_jobs_in(const std::string &scope) { return job_scopes_.insert(scope).second; }
    [[nodiscard]] std::vector<std::string> job_patterns(const policy::Config &config) const;
    [[nodiscard]] std::vector<std::string> problems() const; // why some root may not be in force

    [[nodiscard]] uint64_t updates() const { return updates_; } // grows whenever the snapshot may change

    Result<uint32_t> id_of(const std::string &name) { return ids_.of(name); }
    Result<const policy::Project *> find(const std::string &name) const; // valid until the next publish()
    [[nodiscard]] uint32_t owner_at(const compile::Location &location) const { return publisher_.owner_at(location); }
    [[nodiscard]] const Shared<config::Snapshot> &snapshot() const { return snapshot_; }
    [[nodiscard]] const policy::Config &config() const { return snapshot_->config; }
    [[nodiscard]] const site::Site &site() const { return snapshot_->site; }
    [[nodiscard]] const site::AgentPaths &agent() const { return agent_; }
    [[nodiscard]] policy::Node node(const policy::Mounts &mounts) const {
        return {site().owners, mounts, snapshot_->agent_files};
    }

  private:
    Result<std::set<std::string>> find_unfollowed_roots(const site::Site &site) const;
    Result<> write_maps(const Shared<config::Update> &update);

    maps::Locator &locator_;
    maps::PinnedStore &pinned_store_;
    maps::Publisher &publisher_;
    maps::Registry &registry_;
    site::AgentPaths agent_;
    ProjectIds ids_;
    Shared<config::Snapshot> snapshot_;
    PersistedState state_;
    bool is_state_written_ = true;
    uint64_t updates_ = 0;
    std::set<std::string> job_scopes_;
};

} // namespace bulkhead::daemon
