// A config folder: agent.yaml and projects/, checked against each other.
#pragma once

#include "policy/decision/owners.h"
#include "policy/folder/config_files.h"
#include "policy/format/settings.h"

namespace bulkhead::policy {

struct Config {
    Settings settings; // `partitioned` includes the directories of templates
    std::map<std::string, Project, std::less<>> projects;
    std::vector<std::string> warnings;
    std::vector<std::string> discovered; // the directories of templates
    bool is_incomplete = false;          // one of them exists, and could not be listed
};

Result<Config> parse_config(const ConfigFiles &files);
Result<Config> load_config(const std::string &directory);

// Who owns what, by the paths as they are written.
Result<Owners> declared_owners(const Config &config);

} // namespace bulkhead::policy
