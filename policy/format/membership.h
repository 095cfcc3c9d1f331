// Which project a job or a pod belongs to.
#pragma once

#include "policy/format/config.h"

#include <functional>

namespace bulkhead::policy {

struct Matcher {
    std::string key; // its key in Config::match_keys; each selector that passes `test` has it
    std::function<bool(const Selectors &)> test;

    bool operator()(const Selectors &selectors) const { return test(selectors); }
};

std::vector<std::string> match_keys_of(const Selectors &selectors);
size_t count_accounts(const Config &config, size_t most = SIZE_MAX); // that its projects list
std::vector<std::string> namespaces_of(const Config &config);        // in which its projects match pods

Matcher account_matcher(std::string account);
Matcher pod_matcher(PodSelector pod); // the pod's namespace, and all of its labels

// Null if none matches, and an error if two do.
Result<const Project *> matching_project(const Config &config, const Matcher &matches);

} // namespace bulkhead::policy
