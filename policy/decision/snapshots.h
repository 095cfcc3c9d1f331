// A snapshot shows a directory as it once was, at a second path: /data/.snapshot/monday/q is the snapshot `monday` of
// /data/q, which is its live path. bpf/walk.h is the kernel's form of this.
#pragma once

#include "base/path.h"

#include <optional>

namespace bulkhead::policy {

// By the name of a snapshot directory: how many components, that one included, a snapshot adds to the live path. 0
// where the live path cannot be known.
using SnapshotNames = std::map<std::string, unsigned, std::less<>>;

const SnapshotNames &usual_snapshot_names();
bool names_a_snapshot(std::string_view path, const SnapshotNames &names);

struct LivePath {
    std::string path;
    size_t literal = std::string::npos; // the length of its part that precedes the first snapshot

    [[nodiscard]] bool is_in_snapshot(std::string_view ancestor) const { return literal < ancestor.size(); }
};

// Whether something is declared at or beneath the path or, if that ends in a slash, beneath it.
using IsDeclared = std::function<bool(std::string_view)>;

template <typename T> bool leads_into(const PathMap<T> &declared, std::string_view path) {
    const std::string prefix = path.ends_with('/') ? std::string(path) : child_of(path, "");
    const auto next = declared.upper_bound(prefix);
    return (next != declared.end() && next->first.starts_with(prefix)) || (path != "/" && declared.contains(path));
}

// A snapshot directory counts only if something is declared beneath its parent, and nothing inside it. Otherwise both
// paths have the same rule anyway. None if the live path cannot be known.
std::optional<LivePath> live_path(const std::string &path, const SnapshotNames &names, const IsDeclared &is_declared);

} // namespace bulkhead::policy
