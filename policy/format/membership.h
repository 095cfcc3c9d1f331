// Which project a job or a pod belongs to.
#pragma once

#include "policy/format/config.h"

#include <functional>

namespace bulkhead::policy {

using Matcher = std::function<bool(const Selectors &)>;

Matcher account_matcher(std::string account);
Matcher pod_matcher(PodSelector pod); // the pod's namespace, and all of its labels

// Null if none matches, and an error if two do.
Result<const Project *> matching_project(const Config &config, const Matcher &matches);

} // namespace bulkhead::policy
