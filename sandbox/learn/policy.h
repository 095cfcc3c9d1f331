// From the paths that a workload used to a short policy that grants them.
#pragma once

#include "policy/decision/subject.h"
#include "policy/format/sandbox_policy.h"

namespace bulkhead::learn {

struct Usage {
    PathMap<unsigned> rights;       // bh_right, by path without symlinks
    std::vector<std::string> notes; // become comments
};

struct LearnOptions {
    std::string title;
    policy::Filesystem kept;                                      // rules that stay, whatever was used
    policy::Subject subject = {.sandboxes = {policy::RuleSet()}}; // what it may do already needs no rule
    policy::Owners owners;                                        // no rule is widened to take in a root
    policy::Mounts mounts;
    std::string home; // nor is one widened to this
};

std::string learned_policy(const Usage &usage, const LearnOptions &options);

} // namespace bulkhead::learn
