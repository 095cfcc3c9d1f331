// A config folder: agent.yaml and projects/, checked against each other.
#pragma once

#include "policy/decision/owners.h"
#include "policy/format/settings.h"

namespace bulkhead::policy {

// The bytes of a config folder, so that they can be kept, or changed and checked before they are written.
struct ConfigFiles {
    std::string directory;
    std::map<std::string, std::string> texts; // by name: agent.yaml, projects/p.yaml
    std::vector<std::string> warnings;

    bool operator==(const ConfigFiles &) const = default;
    [[nodiscard]] std::string path_of(const std::string &name) const;
};

struct Config {
    Settings settings; // `partitioned` includes the directories of templates
    std::map<std::string, Project, std::less<>> projects;
    std::vector<std::string> warnings;
    std::vector<std::string> discovered; // the directories of templates
    bool is_incomplete = false;          // one of them exists, and could not be listed

    Result<> check_complete() const;
    Result<const Project *> find(std::string_view name) const;
};

// Names the directories in a directory: the instances of a template.
using ListInstances = std::function<Result<std::vector<std::string>>(const std::string &directory)>;

Result<Config> parse_config(const ConfigFiles &files, const ListInstances &list);

// Who owns what, by the paths as they are written.
Result<Owners> declared_owners(const Config &config);

} // namespace bulkhead::policy
