#include "policy/decision/patterns.h"

#include "base/text.h"
#include "policy/decision/glob.h"
#include "policy/decision/snapshots.h"

namespace bulkhead::policy {
namespace {

Result<Pattern> parse_pattern(std::string directory, std::string_view name) {
    const std::vector<std::string> globs = split(name, '/');
    if (globs.empty() || globs.size() > 2) {
        return fail("a pattern ends in one or two names, as in DIR/**/.env or DIR/**/.git/hooks");
    }
    for (const std::string &glob : globs) {
        if (glob == "." || glob == ".." || glob.find("**") != std::string::npos ||
            glob.find('\0') != std::string::npos || glob.find("${") != std::string::npos) {
            return fail("{} cannot follow /**/, which takes names with *, ? and [...]", quote(glob));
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

bool Pattern::holds_for(std::string_view file, size_t distance, size_t excepted) const {
    for (size_t passed = 0; passed < distance && file.size() > directory.size(); passed++, file = parent_of(file)) {
        const std::string_view above = parent_of(file);
        if (passed >= excepted && glob_matches(last, name_of(file)) &&
            (first.empty() || (above.size() > directory.size() && glob_matches(first, name_of(above))))) {
            return true;
        }
    }
    return false;
}

// Whoever makes a snapshot chooses its name, so no match counts beneath a snapshot directory.
size_t Pattern::excepted_names(std::string_view file) const {
    size_t excepted = 0;
    std::string_view beneath;
    for (size_t count = 1; file.size() > directory.size(); count++, file = parent_of(file)) {
        const std::string_view name = name_of(file);
        if (usual_snapshot_names().contains(name)) {
            excepted = 0;
        } else if (first.empty() && glob_matches(last, name)) {
            excepted = count;
        } else if (!first.empty() && count > 1 && glob_matches(first, name) && glob_matches(last, beneath)) {
            excepted = count - 1;
        }
        beneath = name;
    }
    return excepted;
}

bool Pattern::starts_at(std::string_view name) const {
    return !first.empty() && first != "*" && glob_matches(first, name);
}

// Each directory from the owner's root down to a share has a rule with BH_SHARED.
std::string_view author_of(const RuleSet &rules, std::string_view directory) {
    std::string_view root;
    for (; !directory.empty(); directory = parent_of(directory)) {
        if (const auto rule = rules.find(directory); rule != rules.end() && (rule->second.rights & BH_SHARED) != 0) {
            root = rule->first;
        }
    }
    return root;
}

Result<std::string> parse_path_or_pattern(std::string_view text, bool refuses_globs,
                                          const std::function<Result<std::string>(std::string_view)> &plain) {
    const size_t stars = fmt::format("/{}/", text).find("/**/");
    const std::string_view directory = text.substr(0, stars);
    if ((refuses_globs || stars != std::string::npos) && directory.find('*') != std::string_view::npos) {
        return fail("{} looks like a glob; a pattern has the form DIR/**/NAME, where DIR is a plain path", quote(text));
    }
    if (stars == std::string::npos) {
        return plain(text);
    }
    return TRY(parse_pattern(TRY(plain(stars == 0 ? "." : directory)), text.substr(stars + 2))).path();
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

unsigned left_by_patterns(const RuleSet &rules, std::string_view path, size_t distance) {
    const auto patterns = patterns_above(rules, path);
    std::map<std::string_view, size_t> excepted; // by author
    for (const auto *rule : patterns) {
        if (const size_t names = is_exception(rule->second) ? Pattern::of(rule->first).excepted_names(path) : 0) {
            size_t &most = excepted[author_of(rules, place_of(rule->first))];
            most = std::max(most, names);
        }
    }
    unsigned rights = ~0U;
    for (const auto *rule : patterns) {
        const size_t names = excepted.empty() || !yields_to_exceptions(rule->second)
                                 ? 0
                                 : excepted[author_of(rules, place_of(rule->first))];
        if (!is_exception(rule->second) && Pattern::of(rule->first).holds_for(path, distance, names)) {
            rights &= rule->second.rights;
        }
    }
    return rights;
}

unsigned rights_with_patterns(const RuleSet &rules, std::string_view path) {
    const auto *rule = nearest(rules, path);
    return rule != nullptr ? rule->second.rights & left_by_patterns(rules, path, depth_below(rule->first, path)) : 0;
}

} // namespace bulkhead::policy
