// Puts the configuration's projects into the kernel.
#pragma once

#include "agent/projects/generation.h"

namespace bulkhead::daemon {

class Projects {
  public:
    Projects(maps::Locator &locator, maps::Handover &handover, maps::TreeStore &trees, maps::Registry &registry,
             policy::AgentPaths agent);

    // Resolves every path again and switches to the result, or leaves the last one in force.
    Result<> anchor();
    Result<> switch_to(policy::Config config);

    // Succeeds if the path can become a root of the project without a new generation.
    Result<maps::Location> find_room(const std::string &project, const std::string &path) const;
    // `grown` is a project in force, with one more root at its end. After an error, anchor() again.
    Result<> add_root(policy::Project grown);

    // A name keeps its id for as long as the kernel's state lasts.
    Result<uint32_t> id_of(const std::string &name);
    Result<const policy::Project *> find(const std::string &name) const;

    [[nodiscard]] uint32_t owner_at(const maps::Location &location) const { return trees_.owner_at(location); }
    [[nodiscard]] const policy::Config &config() const { return config_; }
    [[nodiscard]] const policy::Site &site() const { return site_; }
    [[nodiscard]] const policy::AgentPaths &agent() const { return agent_; }

  private:
    maps::Locator &locator_;
    maps::Handover &handover_;
    maps::TreeStore &trees_;
    maps::Registry &registry_;
    policy::Config config_;
    policy::AgentPaths agent_;
    std::map<std::string, uint32_t> ids_;
    policy::Site site_;
};

} // namespace bulkhead::daemon
