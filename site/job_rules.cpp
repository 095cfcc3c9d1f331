#include "site/job_rules.h"

#include <algorithm>

namespace bulkhead::site {

Result<RuleSet> job_rules(const Site &site, const Project &project, const Variables &variables, Entries own) {
    for (const Entry &entry : project.job_entries) {
        const auto expanded = expand(entry.path, variables);
        if (!expanded) {
            return fail("{}: {}", entry.origin, expanded.error().message);
        }
        own.push_back({entry.kind, *expanded, entry.origin});
    }
    Resolutions resolutions;
    for (Entry &entry : own) {
        entry.path = TRY(normal_path(entry.path));
        for (const std::string &link :
             resolutions.places.emplace(entry.path, resolve_for_others(entry.path)).first->second.links) {
            if (!is_owned_by_root(link)) {
                resolutions.replaceable.insert(link);
            }
        }
    }
    Entries entries = resolve_for_project(own, resolutions).entries;
    TRY(check_for_project(entries));
    const Entries shared = site.entries_of(project);
    std::ranges::copy(shared, std::back_inserter(entries));
    // Compiled together, since the project's `no_execute` may lie in a tree of the job's.
    RuleSet rules = compile_rules(entries);
    for (const auto &[path, rule] : compile_rules(shared)) {
        rules.erase(path);
    }
    return rules;
}

} // namespace bulkhead::site
