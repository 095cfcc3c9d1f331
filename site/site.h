// A configuration resolved on this machine, with symlinks followed.
#pragma once

#include "base/users.h"
#include "policy/format/config.h"
#include "site/recorded.h"

namespace bulkhead::site {

struct Site {
    std::vector<os::Mount> mounts;
    Owners owners;
    Resolutions resolutions;
    Shares shares;
    PathMap<Recorded> recorded;
    Notes notes;                       // on paths that are missing or not followed
    std::vector<std::string> unjoined; // mounts that may show a root without its owner
    PathMap<int> unresolved;           // the declared paths that could not be followed to their end, and the errno
    // Mistakes that still load, since an earlier release accepted them. No `project` command adds one.
    std::vector<std::string> flaws;
    std::vector<std::string> problems; // files that should be hidden, and are not. They make health bad

    // Computed on demand: most entries come from presets, which thousands of projects would each have to store.
    [[nodiscard]] Entries entries_of(const Project &project) const;
    [[nodiscard]] ProjectTerms terms_of(const Project &project) const;
    [[nodiscard]] PathMap<Resolved> places_with_links() const;
    // Whether this declared path still resolves as it did. A path on a stalled mount counts as unchanged.
    [[nodiscard]] bool is_current(const std::string &path) const;
};

// A path that cannot be resolved now keeps its symlinks from `earlier`, the previous site's places_with_links().
Result<Site> resolve_site(const Config &config, const PathMap<Resolved> &earlier = {});

// Where the daemon keeps its files. No workload may change them, whatever its rules say.
struct AgentPaths {
    std::string config_directory, state_directory, socket;

    [[nodiscard]] PathMap<AgentFile> files() const; // with symlinks followed
};

// A project's rules with ${USER} or ${HOME}, as they hold for that user's sandboxes. Root gets none, and nor does a
// user whose home is /. They are resolved as job_rules() does.
Entries personal_entries(const Entries &job_entries, const os::User &user);
// The grants that resolved entries make beside the project's rules.
RuleSet grants_beside(const Site &site, const Project &project, Entries entries);

// One job's rules beside its project's: from `job_entries`, and from `own`, the scheduler's files for the step. Only
// symlinks that root owns are followed: a user could have planted one under the name of a coming job.
Result<RuleSet> job_rules(const Site &site, const Project &project, const Variables &variables, Entries own);

} // namespace bulkhead::site
