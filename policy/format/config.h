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
    bool has_projects_directory = false;

    bool operator==(const ConfigFiles &) const = default;
    [[nodiscard]] std::string path_of(const std::string &name) const;
};

// What a template's directory holds.
struct Instances {
    std::vector<std::string> names;
    int error = 0;              // why it could not be listed
    bool is_remembered = false; // the names are then those of an earlier listing

    bool operator==(const Instances &) const = default;
    [[nodiscard]] bool is_known() const { return error == 0 || error == ENOENT || is_remembered; }
};
using Discovered = PathMap<Instances>; // by the directory

struct Config {
    Settings settings; // `partitioned` includes the directories of templates
    std::map<std::string, Project, std::less<>> projects;
    std::vector<std::string> warnings;
    std::vector<std::string> flaws; // see Site
    Discovered discovered;

    Result<const Project *> find(std::string_view name) const;
};

using ListInstances = std::function<Instances(const std::string &directory)>;

Result<Config> parse_config(const ConfigFiles &files, const ListInstances &list);

// Who owns what, by the paths as they are written.
Result<Owners> declared_owners(const Config &config);

} // namespace bulkhead::policy
