// Turns a site into the trees and patterns that the kernel holds. It makes no system call but through the Locator.
#pragma once

#include "compile/generation.h"
#include "config/snapshot.h"

namespace bulkhead::compile {

// Says where a path lies, in the terms of the kernel's walk.
class Locator {
  public:
    static constexpr bool outlives_workers = true; // see base/storage.h
    virtual ~Locator() = default;

    // For a path without symlinks, of which only a leading part need exist or be readable.
    virtual Result<Location> of_path(const std::string &path) = 0;
};

using ProjectIds = std::map<std::string, uint32_t>;

struct Sources {
    Locator &locator;
    const policy::Config &config;
    const site::Site &site;
    const ProjectIds &ids;
    PathMap<policy::AgentFile> agent_files;
    std::string agent_socket;
    std::vector<std::string> job_patterns; // of the cgroups of Slurm's jobs
};

// What the kernel has as the owner of that project's roots. The empty name stands for no project.
uint32_t owner_id(const ProjectIds &ids, const std::string &project);

Result<Generation> compile_all(const Sources &sources);
// For a full update, `changed` is the whole generation.
Result<MapDelta> compile_update(const config::Update &update, Locator *locator, const ProjectIds &ids,
                                const std::vector<std::string> &job_patterns);

} // namespace bulkhead::compile
