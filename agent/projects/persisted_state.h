// What an agent leaves for its successor: the ids of projects, what it needs while storage does not answer, and the
// last good configuration, for a start that finds the folder bad.
#pragma once

#include "agent/maps/maps.h"
#include "agent/maps/registry.h"
#include "policy/format/delta.h"
#include "site/site.h"

namespace bulkhead::daemon {

// A delta is appended, so it costs what it changes, but for a rewrite each time that the file has doubled.
Result<> save_last_good(const std::string &state_directory, const policy::FileDelta &files);

// An error unless it is a copy of that folder.
Result<policy::ConfigFiles> load_last_good(const std::string &state_directory, const std::string &config_directory);

// The kernel's numbers for projects. A name keeps its id for as long as the kernel's state lasts.
class ProjectIds {
  public:
    ProjectIds(maps::PinnedStore &pinned_store, maps::Registry &registry);

    Result<uint32_t> of(const std::string &name); // a new one if it has none
    [[nodiscard]] const Shared<compile::ProjectIds> &all() const { return ids_; }

  private:
    maps::PinnedStore &pinned_store_;
    maps::Registry &registry_;
    Shared<compile::ProjectIds> ids_;
    // A record has the id of its first name, and as many more names as fit in one piece, a line each.
    uint32_t last_record_id_ = 0;
    std::string last_record_;
};

struct PersistedState {
    PathMap<site::Resolved> links; // the declared paths that lead through one
    policy::Discovered discovered;
    std::set<std::string> unfollowed_roots; // in force only as they are written
    std::set<std::string> job_scopes;       // the cgroups in which Slurm makes its jobs'

    bool operator==(const PersistedState &) const = default;
};

PersistedState read_persisted_state(const maps::PinnedStore &pinned_store);
Result<> write_persisted_state(maps::PinnedStore &pinned_store, const PersistedState &state);

} // namespace bulkhead::daemon
