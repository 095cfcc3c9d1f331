// A config folder: agent.yaml and projects/, checked against each other.
#pragma once

#include "policy/owners.h"
#include "policy/settings.h"

namespace bulkhead::policy {

struct Config {
    Settings settings; // `partitioned` includes the directories of templates
    std::map<std::string, Project, std::less<>> projects;
    std::vector<std::string> warnings;
};

Result<Config> load_config(const std::string &directory);

// Who owns what, by the paths as they are written.
Result<Owners> declared_owners(const Config &config);

} // namespace bulkhead::policy
