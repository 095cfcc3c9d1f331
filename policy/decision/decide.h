// Decision rules 1 to 5 over paths without symlinks. bpf/decide.h is the kernel's form of them.
#pragma once

#include "policy/decision/owners.h"
#include "policy/decision/rules.h"

namespace bulkhead::policy {

struct Workload {
    std::string project;       // may be empty
    std::vector<RuleSet> sets; // all must agree
};

enum class Action {
    inspect, // stat, readlink
    read,
    write, // contents or metadata
    execute,
    create, // a file or directory
    symlink,
    remove,
    link,
    rename,
    exchange,
};

struct Verdict {
    bh_reason reason = BH_ALLOWED;
    std::string path;
    std::string rule; // its origin, where one rule refused

    [[nodiscard]] bool refuses() const { return reason != BH_ALLOWED; }
    [[nodiscard]] int error() const;
};

// `new_path` is for link, rename and exchange.
Verdict decide(const Owners &owners, const Workload &workload, Action action, std::string_view path,
               std::string_view new_path = {});

} // namespace bulkhead::policy
