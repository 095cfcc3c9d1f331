// From paths as they are written to where they lead on this machine.
#pragma once

#include "policy/decision/rules.h"

#include <sys/stat.h>

#include <set>

namespace bulkhead::site {

using namespace policy;

struct Resolved {
    std::string path;               // has no symlink, as far as it could be followed
    size_t reached = 0;             // length of the leading part that exists
    int error = 0;                  // why the rest was not reached
    std::vector<std::string> links; // the symlinks on the way

    bool operator==(const Resolved &) const = default;
    [[nodiscard]] bool is_unresolved() const;  // the rest may exist, and be a symlink
    [[nodiscard]] bool is_per_process() const; // it leads through /proc/self
};

// For the paths of a process with other mounts than this one's: where this one finds the same file, or nothing.
using OnDisk = std::function<std::string(const std::string &path)>;
inline std::string as_written(const std::string &path) {
    return path;
}
OnDisk beneath_root(std::string root); // for a process whose root directory that is

Resolved resolve(std::string_view path, const OnDisk &on_disk = as_written);

std::string real_path(const std::string &path); // which may be relative

// For a rule of other processes than this one, so it does not enter /proc/self.
Resolved resolve_for_others(const std::string &path);

// Finds the remote mounts that hang, so that calls on them fail at once, but for the one that holds the path.
void probe_mounts_except(const std::string &path);

Result<struct stat> status_of(const std::string &path); // of a symlink itself. The error has only a code
bool is_roots_link(const std::string &link);

// Rules hold for names as they are spelled, so they cannot keep a path that has other spellings.
Result<> check_case_sensitive(const Resolved &resolved, const Origin &origin, const OnDisk &on_disk = as_written);

// The first symlink on the way that the rules let a workload replace, or null.
const std::string *replaceable_link(const Resolved &resolved, const RuleSet &rules);

struct ResolvedEntries {
    Entries entries;
    std::vector<std::string> notes;
    std::vector<std::string> flaws; // see Site
};

// For a sandbox that starts now, as the user it runs as. A missing grant is skipped with a note,
// or is an error under `hard_requirement`.
Result<ResolvedEntries> resolve_for_sandbox(const Entries &entries, bool hard_requirement,
                                            const OnDisk &on_disk = as_written);

// Where each declared path of a configuration led, and the symlinks that some project may replace.
struct Resolutions {
    PathMap<Resolved> places; // without the roots that lead to themselves, which are most
    std::set<std::string> replaceable;

    [[nodiscard]] Resolved of(const std::string &declared) const;
};

// For a project, whose missing paths hold as soon as they appear. A symlink that a workload may
// replace is not followed, and gets a note: were that an error, one workload could stop the agent
// from starting. It touches no filesystem, so it gives the same each time.
ResolvedEntries resolve_for_project(const Entries &entries, const Resolutions &resolutions);

// Refuses what the rules of a project cannot keep.
Result<> check_for_project(const Entries &resolved);

} // namespace bulkhead::site
