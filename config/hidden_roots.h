// Keeps the files of hidden roots in step with an edit, so that no root becomes an ordinary path by accident.
#pragma once

#include "site/site.h"

namespace bulkhead::config {

// The roots that an edit may take away: each as it is written and where it leads, with the project that had it.
using FormerRoots = PathMap<std::string>;

// With the directories of templates, which hide their other children.
FormerRoots roots_of(const Config &config, const Site &site);
// For a folder that does not load: what the files that the edit changes still tell. Warns of those that tell nothing.
FormerRoots roots_of_changed_files(const ConfigFiles &before, const ConfigFiles &after,
                                   std::vector<std::string> &warnings);

// Says of a root that an edit takes away whether it goes back to what the edited files make of it.
using IsRestored = std::function<bool(const std::string &root)>;

// `config` and `site` are those of the edited `files`. Lists as hidden the former roots that now have no owner, unless
// `releases`, and drops from the lists what a project has taken. Returns whether it changed `files`.
bool update_hidden_roots(const FormerRoots &former, const Config &config, const Site &site, bool releases,
                         const IsRestored &is_restored, ConfigFiles &files, std::vector<std::string> &warnings);

// Makes a hidden root an ordinary path, with those beneath it.
Result<> release_hidden_root(ConfigFiles &files, const std::string &path);

} // namespace bulkhead::config
