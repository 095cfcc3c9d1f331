// Helps a `project` command to change a few files without reading the rest.
#pragma once

#include "agent/projects/configuration.h"
#include "api/protocol.h"

namespace bulkhead::daemon {

Result<api::FileList> files_for(const api::FilesRequest &request, const Projects &projects,
                                Configuration &configuration);
Result<> validate_edit(const api::ValidateRequest &request, const Projects &projects,
                       const Configuration &configuration);

} // namespace bulkhead::daemon
