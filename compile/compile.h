// Turns a site into the trees and patterns that the kernel holds. It makes no system call but through the Locator.
#pragma once

#include "compile/tree.h"
#include "config/snapshot.h"
#include <set>

namespace bulkhead::compile {

using RuleOrigins = std::map<std::pair<uint32_t, uint32_t>, std::string>; // by project and number

struct Generation {
    std::vector<Edge> owners;
    std::set<std::string> rule_trees; // the bytes of their edges
    struct Project {
        uint32_t id;
        std::string_view rules; // one of `rule_trees`
        uint32_t flags;         // bh_flag
    };
    std::vector<Project> projects;
    std::vector<bh_glob> patterns;
    std::vector<uint32_t> filter_slots; // repeats do no harm
    bool has_partitions = false;
    std::string snapshot_initials;
    RuleOrigins rule_origins;
    std::map<uint32_t, site::Recorded> recorded; // by their values in the tree of BH_RECORDED_PATHS

    // Returns a number that depends on the path alone, so an event keeps its meaning across reloads and restarts, and
    // projects with the same rules have the same tree. A preset's rule has project 0, and goes by its origin.
    uint32_t add_rule(uint32_t project, const std::string &path, const std::string &origin);
    [[nodiscard]] size_t edge_count() const;
    Result<> check_limits() const; // those that hold however empty the maps are
};

struct MapDelta {
    struct Root {
        Location location; // with no path twice
        uint32_t project;
        uint16_t rights = 0;
    };

    std::vector<Root> removed, regranted, added; // each before those that lie in it
    std::vector<uint32_t> deleted;               // projects
    Generation changed;                          // the other projects, and no owners
};

// The name filter's slot for the name of a root, or of a directory whose children are partitioned.
uint32_t filter_slot(const std::string &name, bool partition);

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
