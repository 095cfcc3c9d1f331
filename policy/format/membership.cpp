#include "policy/format/membership.h"

#include <strings.h>

#include <algorithm>

namespace bulkhead::policy {

// Slurm turns accounts to lower case, and a template takes them from the names of directories.
Matcher account_matcher(std::string account) {
    return [account = std::move(account)](const Selectors &selectors) {
        return std::ranges::any_of(selectors.slurm_accounts, [&](const std::string &listed) {
            return strcasecmp(listed.c_str(), account.c_str()) == 0;
        });
    };
}

Matcher pod_matcher(PodSelector pod) {
    return [pod = std::move(pod)](const Selectors &selectors) {
        return std::ranges::any_of(selectors.kubernetes, [&](const PodSelector &selector) {
            return selector.name_space == pod.name_space && std::ranges::includes(pod.labels, selector.labels);
        });
    };
}

Result<const Project *> matching_project(const Config &config, const Matcher &matches) {
    const Project *found = nullptr;
    for (const auto &[name, project] : config.projects) {
        if (!matches(project.match)) {
            continue;
        }
        if (found != nullptr) {
            return fail("it matches two projects, {} ({}) and {} ({})", found->name, found->origin, name,
                        project.origin);
        }
        found = &project;
    }
    return found;
}

} // namespace bulkhead::policy
