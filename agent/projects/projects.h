// Puts the configuration's projects into the kernel.
#pragma once

#include "agent/maps/publisher.h"
#include "agent/projects/generation.h"
#include "agent/projects/memory.h"
#include "agent/projects/project_ids.h"

namespace bulkhead::daemon {

class Projects {
  public:
    Projects(maps::Locator &locator, maps::Handover &handover, maps::Publisher &publisher, maps::Registry &registry,
             policy::AgentPaths agent);

    // Resolves every path again and switches to the result, or leaves the last one in force.
    Result<> anchor();
    Result<> switch_to(policy::Config config);
    // For a start with no room for a second generation: the last agent's stays in force until anchor() succeeds.
    Result<> keep_generation(policy::Config config);

    // From the next anchor() on, the jobs in that cgroup are guarded until they are bound. Returns whether it is new.
    bool guard_jobs_in(const std::string &scope) { return job_scopes_.insert(scope).second; }

    [[nodiscard]] std::vector<std::string> job_patterns() const;

    [[nodiscard]] std::vector<std::string> problems() const; // why some root may not be in force

    // For a change to a few projects, at a cost that does not grow with the rest. An error leaves what was in force,
    // and has the code needs_whole_folder.
    Result<policy::Revision> revise(const policy::Change &change) const;
    Result<> amend(const policy::Revision &revision);

    Result<uint32_t> id_of(const std::string &name) { return ids_.of(name); }
    Result<const policy::Project *> find(const std::string &name) const;

    [[nodiscard]] uint32_t owner_at(const maps::Location &location) const { return publisher_.owner_at(location); }
    [[nodiscard]] const policy::Config &config() const { return whole_.config; }
    [[nodiscard]] const policy::Site &site() const { return whole_.site; }
    [[nodiscard]] const policy::Part &whole() const { return whole_; }
    [[nodiscard]] const policy::AgentPaths &agent() const { return agent_; }
    [[nodiscard]] const PathMap<policy::AgentFile> &agent_files() const { return agent_files_; }
    [[nodiscard]] const policy::Discovered &discovered() const { return memory_.discovered; }

  private:
    Result<> resolve(policy::Site &site);
    Result<std::set<std::string>> find_unfollowed_roots(const policy::Site &site) const;
    Result<> put_in_force(const policy::Revision &revision);
    void remember(Memory memory);

    maps::Locator &locator_;
    maps::Handover &handover_;
    maps::Publisher &publisher_;
    maps::Registry &registry_;
    policy::AgentPaths agent_;
    ProjectIds ids_;
    policy::Part whole_;
    PathMap<policy::AgentFile> agent_files_;
    Memory memory_;
    bool is_memory_written_ = true;
    std::set<std::string> job_scopes_;
};

} // namespace bulkhead::daemon
