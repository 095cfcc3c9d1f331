// Turns a site into the trees and patterns that the kernel holds.
#pragma once

#include "agent/audit/names.h"
#include "agent/maps/tree_store.h"
#include "policy/folder/site.h"

namespace bulkhead::daemon {

// What no workload may change, whatever its rules say.
struct OwnFiles {
    std::vector<std::string> paths;
    std::string state_directory; // nor read
    std::string socket;
};

struct GenerationSources {
    const kernel::Programs &programs;
    const policy::Config &config;
    const policy::Site &site;
    const std::map<std::string, uint32_t> &ids; // of every project
    const OwnFiles &own_files;
    audit::Labels &labels;
};

Result<kernel::Generation> make_generation(const GenerationSources &sources);

// The filesystems that live in a root or a partitioned directory's child: mount point to project, if any.
Result<policy::PathMap<std::string>> owned_mounts(const policy::Owners &owners);

kernel::Mark mark_of(unsigned rights, bool pinned, size_t number);

} // namespace bulkhead::daemon
