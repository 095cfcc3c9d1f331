// The kinds of gap: restrictions that a machine cannot enforce. docs/run.md describes each.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace bulkhead::policy {

enum class GapKind {
    // A file could be read or changed against the rules.
    landlock,
    mounts,
    supervisor,
    roots,
    unreachable,
    descriptor,
    // The sandbox is not what its rules describe, and yet no wider.
    mode,
    unavailable,
    // The kernel is too old to close a way that leads to no file.
    signals,
    datagrams,
};

inline const std::vector<std::string> &gap_kind_names() { // in that order
    static const std::vector<std::string> names = {"landlock",   "mounts", "supervisor",  "roots",   "unreachable",
                                                   "descriptor", "mode",   "unavailable", "signals", "datagrams"};
    return names;
}

inline GapKind gap_kind_called(const std::string &name) { // which is one of those
    return static_cast<GapKind>(std::ranges::find(gap_kind_names(), name) - gap_kind_names().begin());
}

} // namespace bulkhead::policy
