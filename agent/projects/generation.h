// Turns a site into the trees and patterns that the kernel holds.
#pragma once

#include "agent/maps/generation.h"
#include "agent/maps/registry.h"
#include "agent/maps/tree_store.h"
#include "policy/folder/revision.h"

namespace bulkhead::daemon {

struct GenerationSources {
    maps::Locator &locator;
    const policy::Config &config;
    const policy::Site &site;
    const std::map<std::string, uint32_t> &ids; // of every project
    const policy::AgentPaths &agent;
    maps::Registry &registry;
    std::vector<std::string> job_patterns; // of the cgroups of Slurm's jobs
};

// What the kernel has as the owner of that project's roots. The empty name stands for no project.
uint32_t owner_id(const std::map<std::string, uint32_t> &ids, const std::string &project);

Result<maps::Generation> make_generation(const GenerationSources &sources);

// `sources` has the revision's projects as they will be.
Result<maps::Amendment> make_amendment(const GenerationSources &sources, const policy::Revision &revision);

} // namespace bulkhead::daemon
