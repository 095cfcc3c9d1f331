// What `run` would make beside the agent, found without making it.
#pragma once

#include "agent/control/protocol.h"

namespace bulkhead::sandbox {

// For an unconfined caller: the project's views and private directories, and the policy's, if there is one.
Result<policy::Confinement> preview(const control::ProjectInfo &project, const std::optional<policy::Entries> &policy);

// For a caller that is confined already, and so cannot mount.
Result<policy::RuleSet> preview_nested(const policy::Entries &policy, const policy::OnDisk &on_disk);

} // namespace bulkhead::sandbox
