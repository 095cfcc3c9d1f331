#include "base/path.h"

#include "base/text.h"

#include <algorithm>
#include <climits>

namespace bulkhead {

Result<std::string> normal_path(std::string_view path) {
    if (path.size() >= PATH_MAX) {
        return fail("a path has {} bytes; the limit is {}", path.size(), PATH_MAX - 1);
    }
    if (!path.starts_with('/')) {
        return fail("{} is not an absolute path{}", quote(path), path.starts_with('~') ? "; use ${HOME} for ~" : "");
    }
    if (path.find('\0') != std::string_view::npos) {
        return fail("{} contains a NUL", quote(path));
    }
    std::string normal;
    int depth = 0;
    for (const auto &name : split(path, '/')) {
        if (name == "..") {
            return fail("{} contains '..'", quote(path));
        }
        if (name.size() > NAME_MAX) {
            return fail("{} has a component of over {} bytes", quote(path), NAME_MAX);
        }
        if (name != ".") {
            normal += '/' + name;
            depth++;
        }
    }
    if (depth > max_path_depth) {
        return fail("a path has {} components; the limit is {}", depth, max_path_depth);
    }
    normal.shrink_to_fit(); // the agent may keep a million
    return normal.empty() ? "/" : std::move(normal);
}

std::string_view parent_of(std::string_view path) {
    return path.size() <= 1 ? std::string_view() : path.substr(0, std::max<size_t>(path.rfind('/'), 1));
}

std::string_view name_of(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

size_t depth_below(std::string_view tree, std::string_view path) {
    return path == tree ? 0 : std::ranges::count(path.substr(tree == "/" ? 0 : tree.size()), '/');
}

std::string child_of(std::string_view directory, std::string_view name) {
    std::string path;
    path.reserve(directory.size() + 1 + name.size());
    path.append(directory == "/" ? "" : directory).append(1, '/').append(name);
    return path;
}

std::string rebased(std::string_view path, std::string_view from, std::string_view to) {
    return path == from ? std::string(to) : child_of(to, path.substr(from == "/" ? 1 : from.size() + 1));
}

bool is_within(std::string_view path, std::string_view tree) {
    return tree == "/" || (path.starts_with(tree) && (path.size() == tree.size() || path[tree.size()] == '/'));
}

} // namespace bulkhead
