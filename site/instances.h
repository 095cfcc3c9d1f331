// The children of a template's directory, each of which is a project. One may be a symlink, as to another volume.
#pragma once

#include "policy/format/config.h"
#include "site/resolve.h"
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

// A directory that exists and cannot be listed keeps the instances that it has in `earlier`.
Instances list_instances(const std::string &directory, const Discovered &earlier);
Instances find_instances(const std::string &directory, const std::vector<std::string> &names); // lists no directory

} // namespace bulkhead::site
