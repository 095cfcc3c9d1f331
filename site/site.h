// A configuration as it comes out on this machine, with symlinks followed.
#pragma once

#include "policy/format/config.h"
#include "site/shares.h"

namespace bulkhead::site {

struct Site {
    std::vector<os::Mount> mounts;
    Owners owners;
    Resolutions resolutions;
    Shares shares;
    Notes notes;                       // on paths that are missing or not followed
    std::vector<std::string> unjoined; // mounts that may show a root without its owner
    PathMap<int> unresolved;           // the declared paths that could not be followed to their end, and the errno
    // What an earlier release took, and so still loads, though no `project` command adds it.
    std::vector<std::string> flaws;
    std::vector<std::string> problems; // files that should be hidden, and are not. They make health bad

    // Worked out on demand: most of them are presets, which thousands of projects would each hold.
    [[nodiscard]] Entries entries_of(const Project &project) const;
    [[nodiscard]] ProjectTerms terms_of(const Project &project) const;
    [[nodiscard]] PathMap<Resolved> places_with_links() const;
    // Whether following this declared path again would give what it gave. One on a stalled mount is as it was.
    [[nodiscard]] bool is_current(const std::string &path) const;
};

// A path that is in doubt keeps the symlinks that it has in `earlier`, which is what places_with_links() gave.
Result<Site> resolve_site(const Config &config, const PathMap<Resolved> &earlier = {});

// Where the agent keeps its files. No workload may change them, whatever its rules say.
struct AgentPaths {
    std::string config_directory, state_directory, socket;

    [[nodiscard]] PathMap<AgentFile> files() const; // with symlinks followed
};

} // namespace bulkhead::site
