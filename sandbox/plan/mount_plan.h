// Plans the mounts that enforce what Landlock cannot, by calling decide() at each path where the verdict may change.
#pragma once

#include "policy/decision/subject.h"

#include <sys/types.h>

#include <functional>
#include <set>

namespace bulkhead::sandbox {

enum class MountKind {
    bind,         // a bind mount of the real files
    tmpfs,        // for `private`
    empty,        // an empty directory, so that what was beneath gives ENOENT
    inaccessible, // the same with no permissions, which gives EACCES
};

struct PlannedMount {
    MountKind kind = MountKind::bind;
    bool is_read_only = false, is_no_execute = false;
    bool is_directory = true;
    bool may_vanish = false; // it masks a file that other processes create and remove
};

struct MountPlan {
    PathMap<PlannedMount> mounts;          // "/" is always there, and real
    std::set<std::string> protected_names; // writable directories above mounts (rule 5)
    std::vector<std::string> missing;      // private directories with no mount point
    PathMap<unsigned> rights;              // at each path where they may change
    // A mount disappears when someone outside replaces its mount point. So these are the directories in which some name
    // has fewer rights, with the rights that it loses, which only the supervisor enforces reliably.
    PathMap<unsigned> narrowed;
};

struct Enforcers {
    bool mounts = true; // if not, the plan serves only to find what is narrowed
    bool supervisor = false;
};

struct MountInputs {
    policy::Node node;
    policy::Subject subject;               // with its views, and not yet its private directories
    std::vector<policy::RuleSet> landlock; // the same rules, all by the paths that the workload sees
    policy::RuleSet private_directories;
    bool enforces = true; // the rules. If not, the mounts still hide the roots that `node` knows
    // Files that Landlock does not refuse, or refuses too late. Each is masked unless the rules grant that right.
    PathMap<bh_right> to_mask;
    Enforcers enforcers;
};

// For a path as the sandbox will see it: its S_IFMT bits, with S_IXUSR for a program, or 0 if it cannot be reached.
using TypeOf = std::function<mode_t(const std::string &path)>;

MountPlan plan_mounts(const MountInputs &inputs, const TypeOf &type_of);

// Whether Landlock, with a layer for each set, would let the path be read.
bool landlock_shows(const std::vector<policy::RuleSet> &sets, std::string_view path);

// Whether the path is in /proc, /sys or /dev (but not /dev/shm), whose names only the kernel makes or replaces.
bool is_kernel_filesystem(std::string_view path);

} // namespace bulkhead::sandbox
