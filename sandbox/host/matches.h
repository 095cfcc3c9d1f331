// The names that match a sandbox's patterns now.
#pragma once

#include "policy/decision/owners.h"
#include "site/resolve.h"

namespace bulkhead::sandbox {

// For mounts, which know no patterns: the entries, which have no symlinks, with a plain one for each match in place of
// the patterns. It does not search what has no rights to lose, nor what other projects own and do not share with
// `project`.
policy::Entries with_matches(policy::Entries entries, const policy::Owners &owners, std::string_view project,
                             const site::OnDisk &on_disk);

// A `deny` for each symlink to a file that a denying pattern matches, since a rule for a path holds for its target too.
// So that the start stays quick, it lists only each pattern's directory, the way from there to the working directory,
// and the directories nearest to the former until it has seen `names_searched_for_links` names.
policy::Entries targets_of_denied_links(const policy::Entries &entries, const std::string &directory,
                                        const site::OnDisk &on_disk);
inline constexpr size_t names_searched_for_links = 2000;

} // namespace bulkhead::sandbox
