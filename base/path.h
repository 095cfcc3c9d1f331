// Paths as text. Nothing here touches a filesystem.
#pragma once

#include "base/result.h"

#include <map>
#include <string>
#include <string_view>

namespace bulkhead {

inline constexpr int max_path_depth = 256;

// Absolute, with no `.`, doubled slash or trailing slash. The functions below take only such paths.
Result<std::string> normal_path(std::string_view path);

std::string_view parent_of(std::string_view path); // empty for the root
std::string_view name_of(std::string_view path);   // its last component
size_t depth_below(std::string_view tree, std::string_view path);
std::string child_of(std::string_view directory, std::string_view name);
bool is_within(std::string_view path, std::string_view tree); // the tree's own path included
// Replaces the prefix `from` of the path with `to`.
std::string rebased(std::string_view path, std::string_view from, std::string_view to);

template <typename T> using PathMap = std::map<std::string, T, std::less<>>;

// The entry of the path itself or of its closest ancestor.
template <typename T> const typename PathMap<T>::value_type *nearest(const PathMap<T> &map, std::string_view path) {
    for (; !path.empty(); path = parent_of(path)) {
        if (const auto found = map.find(path); found != map.end()) {
            return &*found;
        }
    }
    return nullptr;
}

// The first entry at or beneath the path that satisfies the test.
template <typename T, typename Test>
const typename PathMap<T>::value_type *first_within(const PathMap<T> &map, std::string_view path, Test test) {
    if (const auto found = map.find(path); found != map.end() && test(found->second)) {
        return &*found;
    }
    const std::string prefix = child_of(path, "");
    for (auto entry = map.lower_bound(prefix); entry != map.end() && entry->first.starts_with(prefix); ++entry) {
        if (test(entry->second)) {
            return &*entry;
        }
    }
    return nullptr;
}

template <typename T, typename Test> bool any_within(const PathMap<T> &map, std::string_view path, Test test) {
    return first_within(map, path, test) != nullptr;
}

} // namespace bulkhead
