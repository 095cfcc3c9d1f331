// Which mounts add to Landlock what it cannot do.
#pragma once

#include "sandbox/territory.h"

#include <sys/types.h>

#include <functional>
#include <set>

namespace bulkhead::sandbox {

struct PlannedMount {
    enum class Kind {
        real,    // the files that are there
        fresh,   // an empty tmpfs: `private`
        absent,  // an empty directory, so that what was beneath gives ENOENT
        refused, // the same with no permissions, which gives EACCES
    };
    Kind kind = Kind::real;
    bool is_read_only = false, is_no_execute = false;
    bool is_directory = true;
};

struct MountPlan {
    policy::PathMap<PlannedMount> mounts; // "/" is always there, and real
    std::set<std::string> pins;           // writable directories above mounts, which must keep their names
    std::vector<std::string> gaps;
};

struct MountGoals {
    Territory territory;
    policy::PathMap<unsigned> private_paths; // to the rights that the workload has there
    bool enforces = true;                    // false beside the agent, which records what it refuses
};

// `type_of` gives a path's S_IFMT bits, or 0 if it cannot be reached.
MountPlan plan_mounts(const MountGoals &goals, const std::function<mode_t(const std::string &)> &type_of);

} // namespace bulkhead::sandbox
