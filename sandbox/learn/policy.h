// From the paths that a workload used to a short policy that grants them.
#pragma once

#include "policy/decision/owners.h"
#include "policy/format/sandbox_policy.h"

namespace bulkhead::policy {

struct Usage {
    PathMap<unsigned> rights;       // bh_right, by path without symlinks
    std::vector<std::string> notes; // become comments
};

struct LearnOptions {
    std::string title;
    Filesystem kept;  // rules that stay, whatever was used
    Entries granted;  // all that is granted already, by real paths
    Owners owners;    // no rule is widened to take in a root
    std::string home; // nor this
};

std::string learned_policy(const Usage &usage, const LearnOptions &options);

} // namespace bulkhead::policy
