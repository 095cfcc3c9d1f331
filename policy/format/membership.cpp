#include "policy/format/membership.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

// Slurm turns accounts to lower case, and a template takes them from the names of directories.
std::string key_of_account(std::string account) {
    std::ranges::transform(account, account.begin(), [](unsigned char byte) { return std::tolower(byte); });
    return "account " + account;
}

std::string key_of_pods(const PodSelector &pods) {
    return "namespace " + pods.name_space;
}

} // namespace

std::vector<std::string> match_keys_of(const Selectors &selectors) {
    std::vector<std::string> keys;
    std::ranges::transform(selectors.slurm_accounts, std::back_inserter(keys), key_of_account);
    std::ranges::transform(selectors.kubernetes, std::back_inserter(keys), key_of_pods);
    return keys;
}

size_t count_accounts(const Config &config, size_t most) {
    const std::string prefix = key_of_account("");
    size_t count = 0;
    for (auto key = config.match_keys.lower_bound({prefix, ""});
         count < most && key != config.match_keys.end() && key->first.starts_with(prefix); ++key) {
        count++;
    }
    return count;
}

std::vector<std::string> namespaces_of(const Config &config) {
    const std::string prefix = key_of_pods({});
    std::vector<std::string> names;
    for (auto key = config.match_keys.lower_bound({prefix, ""});
         key != config.match_keys.end() && key->first.starts_with(prefix);
         key = config.match_keys.lower_bound({key->first + '\0', ""})) {
        names.push_back(key->first.substr(prefix.size()));
    }
    return names;
}

Matcher account_matcher(std::string account) {
    const std::string key = key_of_account(std::move(account));
    return {key, [key](const Selectors &selectors) {
                return std::ranges::count(selectors.slurm_accounts, key, key_of_account) != 0;
            }};
}

Matcher pod_matcher(PodSelector pod) {
    std::string key = key_of_pods(pod);
    return {std::move(key), [pod = std::move(pod)](const Selectors &selectors) {
                return std::ranges::any_of(selectors.kubernetes, [&](const PodSelector &selector) {
                    return selector.name_space == pod.name_space && std::ranges::includes(pod.labels, selector.labels);
                });
            }};
}

Result<const Project *> matching_project(const Config &config, const Matcher &matches) {
    const Project *found = nullptr;
    for (auto each = config.match_keys.lower_bound({matches.key, ""});
         each != config.match_keys.end() && each->first == matches.key; ++each) {
        const Project &project = config.projects.at(each->second);
        if (!matches(project.match)) {
            continue;
        }
        if (found != nullptr) {
            return fail("it matches two projects, {} ({}) and {} ({})", found->name, found->origin, project.name,
                        project.origin);
        }
        found = &project;
    }
    return found;
}

} // namespace bulkhead::policy
