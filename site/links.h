// Children of a template's directory that are symlinks, as to a project on another volume.
#pragma once

#include "site/site.h"

namespace bulkhead::site {

// Adds the symlink to the instances, if it may lead to a directory.
Result<> add_link(const std::string &directory, const std::string &name, Instances &instances);

// Whether the project comes from a template, through such a symlink.
bool is_linked_instance(const Config &config, const Project &project);

// Why that instance cannot have these resolved roots, beside those that `site` has so far. Empty if it can.
std::string why_not_followed(const Project &project, const Entries &roots, const Site &site);

// Where the symlink itself lies, with those above it followed.
std::string real_path_of_link(const std::string &link, const Resolutions &resolutions);

// Adds a problem for each whose target is open to other projects. `causes` has what why_not_followed() said, by link.
void find_open_targets(const Config &config, const PathMap<std::string> &causes, Site &site);

// The same for the directories that agent.yaml lists as partitioned. It lists each, so only `check` asks.
std::vector<std::string> find_open_targets_in_partitions(const Config &config, const Site &site);

} // namespace bulkhead::site
