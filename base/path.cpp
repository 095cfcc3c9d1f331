#include "base/path.h"

#include "base/text.h"
#include "bpf/shared.h"

#include <climits>

namespace bulkhead::policy {

Result<std::string> normal_path(std::string_view path) {
    if (path.size() >= PATH_MAX) {
        return fail("a path has {} bytes; the limit is {}", path.size(), PATH_MAX - 1);
    }
    if (!path.starts_with('/')) {
        return fail("{} is not an absolute path{}", inert(path), path.starts_with('~') ? "; use ${HOME} for ~" : "");
    }
    if (path.find('\0') != std::string_view::npos) {
        return fail("{} contains a NUL", inert(path));
    }
    std::string normal;
    int depth = 0;
    for (const auto &name : split(path, '/')) {
        if (name == "..") {
            return fail("{} contains '..'", inert(path));
        }
        if (name.size() > NAME_MAX) {
            return fail("{} has a component of over {} bytes", inert(path), NAME_MAX);
        }
        if (name != ".") {
            normal += '/' + name;
            depth++;
        }
    }
    if (depth > BH_MAX_DECLARED_DEPTH) {
        return fail("a path has {} components; the limit is {}", depth, int{BH_MAX_DECLARED_DEPTH});
    }
    return normal.empty() ? "/" : normal;
}

std::string_view parent_of(std::string_view path) {
    return path.size() <= 1 ? std::string_view() : path.substr(0, std::max<size_t>(path.rfind('/'), 1));
}

std::string child_of(std::string_view directory, std::string_view name) {
    return fmt::format("{}/{}", directory == "/" ? "" : directory, name);
}

bool is_within(std::string_view path, std::string_view tree) {
    return tree == "/" || (path.starts_with(tree) && (path.size() == tree.size() || path[tree.size()] == '/'));
}

const Variables &unexpanded_variables() {
    static const Variables variables = {{"USER", "${USER}"},
                                        {"HOME", "/${HOME}"},
                                        {"PROJECT", "${PROJECT}"},
                                        {"SESSION", "${SESSION}"},
                                        {"JOB_ID", "${JOB_ID}"}};
    return variables;
}

namespace {

Result<std::string> value_of(std::string_view name, const Variables &variables) {
    if (!unexpanded_variables().contains(name)) {
        return fail("unknown variable {}; choose from: USER, HOME, PROJECT, SESSION, JOB_ID", inert(name));
    }
    const auto found = variables.find(name);
    if (found == variables.end() || found->second.empty()) {
        return fail("${{{}}} has no value here", name);
    }
    const std::string &value = found->second;
    if (name == "HOME") {
        return normal_path(value);
    }
    // A value of dots alone could join a dot beside it into `..`.
    if (value.find('/') != std::string::npos || value.find_first_not_of('.') == std::string::npos) {
        return fail("${{{}}} is {}, which is not a plain name", name, inert(value));
    }
    return value;
}

} // namespace

Result<std::string> expand(std::string_view text, const Variables &variables) {
    std::string result;
    for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
        const size_t end = text.find('}', start);
        if (end == std::string_view::npos) {
            return fail("a '${{' has no closing '}}'");
        }
        result += text.substr(0, start);
        result += TRY(value_of(text.substr(start + 2, end - start - 2), variables));
        text.remove_prefix(end + 1);
    }
    return result + std::string(text);
}

} // namespace bulkhead::policy
