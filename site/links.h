// Children of a template's directory that are symlinks, as to a project on another volume.
#pragma once

#include "site/site.h"

namespace bulkhead::site {

// Adds the symlink to the instances, if it may lead to a directory.
Result<> add_link(const std::string &directory, const std::string &name, Instances &instances);

// Whether the project comes from a template, through such a symlink.
bool is_linked_instance(const Config &config, const Project &project);

// Why a symlinked instance cannot have these resolved roots, given the roots in `site` so far. Empty if it can.
std::string why_not_followed(const Project &project, const Entries &roots, const Site &site);

// The path of the symlink itself, with its parent directory resolved.
std::string real_path_of_link(const std::string &link, const Resolutions &resolutions);

// Adds a problem for each symlink whose target other projects can reach. `causes` has why_not_followed(), by link.
void find_open_targets(const Config &config, const PathMap<std::string> &causes, Site &site);

// The same check for agent.yaml's `partitioned` directories. It lists each of them, so only `check` calls it.
std::vector<std::string> find_open_targets_in_partitions(const Config &config, const Site &site);

} // namespace bulkhead::site
