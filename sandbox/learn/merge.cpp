#include "sandbox/learn/merge.h"

#include <algorithm>

namespace bulkhead::learn {
namespace {

constexpr size_t siblings_to_merge = 3;

// Replaces all that lies beneath the path with the path itself.
void take_in(PathMap<bool> &paths, const std::string &top) {
    if (nearest(paths, top) == nullptr) {
        const std::string prefix = child_of(top, "");
        for (auto at = paths.lower_bound(prefix); at != paths.end() && at->first.starts_with(prefix);) {
            at = paths.erase(at);
        }
        paths[top] = true;
    }
}

// The deepest directories first: they add the least.
void merge_siblings(PathMap<bool> &paths, const std::function<bool(std::string_view)> &may_widen_to, size_t siblings,
                    size_t target) {
    std::map<ptrdiff_t, PathMap<size_t>, std::greater<>> levels;
    const auto count_in_parent = [&](std::string_view path, size_t count) {
        const std::string_view parent = parent_of(path);
        PathMap<size_t> &level = levels[std::ranges::count(parent, '/')];
        if (level.contains(parent) || may_widen_to(parent)) {
            level[std::string(parent)] += count;
        }
    };
    for (const auto &[path, unused] : paths) {
        count_in_parent(path, 1);
    }
    for (const auto &[depth, directories] : levels) {
        for (const auto &[directory, count] : directories) {
            const bool merges = count >= siblings && paths.size() > target;
            if (merges) {
                take_in(paths, directory);
            }
            count_in_parent(directory, merges || target > 0 ? 1 : 0);
        }
    }
}

} // namespace

std::set<std::string> merged(const std::set<std::string> &paths,
                             const std::function<bool(std::string_view directory)> &may_widen_to, size_t wanted) {
    PathMap<bool> tops;
    for (const std::string &path : paths) {
        take_in(tops, path);
    }
    merge_siblings(tops, may_widen_to, siblings_to_merge, 0);
    if (tops.size() > wanted) {
        merge_siblings(tops, may_widen_to, 2, wanted);
    }
    std::set<std::string> result;
    std::ranges::transform(tops, std::inserter(result, result.end()), [](const auto &top) { return top.first; });
    return result;
}

} // namespace bulkhead::learn
