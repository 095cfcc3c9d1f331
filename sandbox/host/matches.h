// The names that match a sandbox's patterns now.
#pragma once

#include "policy/decision/owners.h"
#include "site/resolve.h"

namespace bulkhead::sandbox {

// Mounts cannot express patterns, so this replaces each pattern by a plain entry for each match. The entries must have
// no symlinks. It skips directories that have no rights to lose, and those that other projects own and do not share
// with `project`.
policy::Entries with_matches(policy::Entries entries, const policy::Owners &owners, std::string_view project,
                             const site::OnDisk &on_disk);

// A `deny` for each symlink to a file that a denying pattern matches, since a rule for a path holds for its target too.
// Likewise a `no_write` for each symlink that the patterns of `developer` match.
// To keep the start quick, it lists only each pattern's directory, those between that and the working directory, and
// then others breadth first until it has seen `names_searched_for_links` names.
policy::Entries targets_of_matching_links(const policy::Entries &entries, const std::string &directory,
                                          const site::OnDisk &on_disk);
inline constexpr size_t names_searched_for_links = 2000;

} // namespace bulkhead::sandbox
