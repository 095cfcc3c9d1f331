#include "policy/decision/patterns.h"

#include "base/text.h"
#include "policy/decision/glob.h"

#include <fnmatch.h>

namespace bulkhead::policy {
namespace {

bool matches(const std::string &glob, std::string_view name) {
    return fnmatch(glob.c_str(), std::string(name).c_str(), FNM_NOESCAPE) == 0;
}

Result<Pattern> parse_pattern(std::string directory, std::string_view name) {
    const std::vector<std::string> globs = split(name, '/');
    if (globs.empty() || globs.size() > 2) {
        return fail("a pattern ends in one or two names, as in DIR/**/.env or DIR/**/.git/hooks");
    }
    for (const std::string &glob : globs) {
        if (glob == "." || glob == ".." || glob.find("**") != std::string::npos ||
            glob.find('\0') != std::string::npos || glob.find("${") != std::string::npos) {
            return fail("{} cannot follow /**/, which takes names with *, ? and [...]", inert(glob));
        }
        TRY(compile_glob(glob));
    }
    return Pattern{std::move(directory), globs.size() == 2 ? globs.front() : "", globs.back()};
}

} // namespace

Pattern Pattern::of(std::string_view path) {
    const std::string_view name = path.substr(path.find("//") + 2);
    const size_t slash = name.find('/');
    return {std::string(place_of(path)), std::string(name.substr(0, slash == std::string_view::npos ? 0 : slash)),
            std::string(name.substr(slash + 1))};
}

std::string Pattern::path() const {
    return child_of(directory, first.empty() ? "/" + last : fmt::format("/{}/{}", first, last));
}

bool Pattern::holds_for(std::string_view file, size_t distance) const {
    for (; distance > 0 && file.size() > directory.size(); distance--, file = parent_of(file)) {
        const std::string_view above = parent_of(file);
        if (matches(last, name_of(file)) &&
            (first.empty() || (above.size() > directory.size() && matches(first, name_of(above))))) {
            return true;
        }
    }
    return false;
}

bool Pattern::starts_at(std::string_view name) const {
    return !first.empty() && first != "*" && matches(first, name);
}

Result<std::string> parse_path_or_pattern(std::string_view text, bool refuses_globs,
                                          const std::function<Result<std::string>(std::string_view)> &plain) {
    const size_t stars = fmt::format("/{}/", text).find("/**/");
    const std::string_view directory = text.substr(0, stars);
    if ((refuses_globs || stars != std::string::npos) && directory.find('*') != std::string_view::npos) {
        return fail("{} looks like a glob; a pattern has the form DIR/**/NAME, where DIR is a plain path", inert(text));
    }
    if (stars == std::string::npos) {
        return plain(text);
    }
    return TRY(parse_pattern(TRY(plain(stars == 0 ? "." : directory)), text.substr(stars + 2))).path();
}

Result<Entries> parse_entries(Kind kind, std::string_view text, const Origin &origin,
                              const std::function<Result<std::string>(std::string_view)> &plain) {
    return Entries{{kind, TRY(parse_path_or_pattern(text, kind == Kind::deny, plain)), origin}};
}

std::string_view place_of(std::string_view path) {
    return path.substr(0, std::max<size_t>(path.find("//"), 1));
}

std::string spelled(std::string_view path) {
    std::string text(path);
    return is_pattern(path) ? text.replace(path.find("//"), 2, "/**/") : text;
}

std::vector<const RuleSet::value_type *> patterns_above(const RuleSet &rules, std::string_view path) {
    std::vector<const RuleSet::value_type *> found;
    std::string prefix;
    while (!(path = parent_of(path)).empty()) {
        prefix.assign(path == "/" ? "" : path).append("//");
        for (auto at = rules.lower_bound(prefix); at != rules.end() && at->first.starts_with(prefix); ++at) {
            found.push_back(&*at);
        }
    }
    return found;
}

unsigned rights_with_patterns(const RuleSet &rules, std::string_view path) {
    const auto *rule = nearest(rules, path);
    if (rule == nullptr) {
        return 0;
    }
    unsigned rights = rule->second.rights;
    for (const auto *pattern : patterns_above(rules, path)) {
        rights &= Pattern::of(pattern->first).holds_for(path, names_between(rule->first, path)) ? pattern->second.rights
                                                                                                : ~0U;
    }
    return rights;
}

} // namespace bulkhead::policy
