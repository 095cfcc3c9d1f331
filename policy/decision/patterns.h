// A pattern, DIR/**/NAME, takes rights away from each match of NAME at any depth beneath DIR, and from all beneath a
// match. An exception has the same form, and keeps patterns from matching at or beneath its own matches.
// bpf/patterns.h is the kernel's form of this.
//
// Entries and rule sets hold it as DIR//NAME. No path has that form, not even one through a directory named **. So a
// pattern moves and is protected with its directory, and is never the nearest rule of a file.
#pragma once

#include "policy/decision/rules.h"

namespace bulkhead::policy {

inline constexpr size_t max_patterns = 128; // of one rule set

inline bool is_pattern(std::string_view path) {
    return path.find("//") != std::string_view::npos;
}

inline bool is_exception(const Rule &rule) {
    return (rule.rights & BH_EXCEPTION) != 0;
}

inline bool yields_to_exceptions(const Rule &rule) {
    return (rule.rights & BH_DESPITE_EXCEPTIONS) == 0;
}

struct Pattern {
    std::string directory;
    std::string first, last; // NAME's components. `first` is empty where it has only one

    static Pattern of(std::string_view path);

    [[nodiscard]] std::string path() const;
    // Whether it applies to the file, which lies in its directory and `distance` components beneath its nearest rule.
    // Matches in the file's last `excepted` components do not count.
    [[nodiscard]] bool holds_for(std::string_view file, size_t distance, size_t excepted = 0) const;
    // For an exception: how many of the file's last components lie at or beneath a match.
    [[nodiscard]] size_t excepted_names(std::string_view file) const;
    // Whether the name matches `first`. A `first` of `*` does not count, since it tells no names apart.
    [[nodiscard]] bool starts_at(std::string_view name) const;
};

// Identifies who wrote a directory's patterns, since an exception lifts only patterns of the same author. Returns the
// root of the project that shares the directory, or empty for the rule set's own project.
std::string_view author_of(const RuleSet &rules, std::string_view directory);

// Parses text in which braces and backslashes are ordinary bytes. `plain` normalises the whole path, or a pattern's
// directory.
Result<std::string> parse_path_or_pattern(std::string_view text, bool refuses_globs,
                                          const std::function<Result<std::string>(std::string_view)> &plain);

// The entries that a user's text stands for, under a key or a flag of that kind. It expands braces and escapes, and
// refuses a restriction whose spelling would keep it from matching.
Result<Entries> parse_entries(Kind kind, std::string_view text, const Origin &origin,
                              const std::function<Result<std::string>(std::string_view)> &plain);

// The text that parse_entries() turns into this path or pattern.
std::string written_form(Kind kind, std::string_view path);

// A plain path, or a pattern's directory.
std::string_view place_of(std::string_view path);
// The form for messages and listings, with /**/ in a pattern.
std::string spelled(std::string_view path);

// The patterns whose directory lies above the path.
std::vector<const RuleSet::value_type *> patterns_above(const RuleSet &rules, std::string_view path);

// The rights that patterns leave to a path that lies `distance` components beneath its nearest rule.
unsigned left_by_patterns(const RuleSet &rules, std::string_view path, size_t distance);

// The rights of the nearest rule, less what patterns take away.
unsigned rights_with_patterns(const RuleSet &rules, std::string_view path);

} // namespace bulkhead::policy
