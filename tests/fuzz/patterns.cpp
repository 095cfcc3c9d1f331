// A path on the first line, and a pattern on each of the others. The kernel's automaton must agree with fnmatch.
#include "base/text.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/run_automaton.h"

namespace bulkhead::fuzz {

void try_patterns(const std::string &input) {
    constexpr size_t most_lines = 4;
    const std::vector<std::string> lines = split(input, '\n');
    const auto file = normal_path(lines.empty() ? "" : lines.front());
    if (!file || lines.size() > most_lines) {
        return;
    }
    std::vector<compile::NumberedPattern> patterns;
    unsigned expected = BH_RIGHTS;
    for (uint32_t number = 1; number < lines.size(); number++) {
        if (const auto path = policy::parse_path_or_pattern(lines[number], true, normal_path);
            path && policy::is_pattern(*path)) {
            policy::Pattern pattern = policy::Pattern::of(*path);
            require(pattern.path() == *path);
            pattern.directory = "/";
            const unsigned rights = BH_RIGHTS & ~(1U << (number - 1));
            expected &= pattern.holds_for(*file, max_path_depth) ? rights : ~0U;
            patterns.push_back({pattern, rights, number});
        }
    }
    if (const auto automaton = compile::compile_patterns(patterns)) {
        require(run_automaton(*automaton, *file, max_path_depth + 1).rights == expected);
    }
}

} // namespace bulkhead::fuzz
