// A project's name as a person has typed it.
#pragma once

#include "policy/format/config.h"

namespace bulkhead::policy {

// A "did you mean" suffix. It reveals a project's name, so show it only to users who can read the config folder.
std::string project_hint(const Config &config, std::string_view name);

// As Config::find, with that hint.
Result<const Project *> project_called(const Config &config, std::string_view name);

} // namespace bulkhead::policy
