// Helps a `project` command to change a few files without reading the rest.
#pragma once

#include "agent/control/protocol.h"
#include "agent/projects/configuration.h"

namespace bulkhead::daemon {

Result<control::FileList> files_for(const control::FilesRequest &request, const Projects &projects,
                                    Configuration &configuration);
Result<> vouch_for(const control::VouchRequest &request, const Projects &projects, const Configuration &configuration);

} // namespace bulkhead::daemon
