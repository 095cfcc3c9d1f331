// The CSV that gives each session its project.
#pragma once

#include "base/result.h"

#include <map>

namespace bulkhead::migrate {

// By session. One whose project is empty or NULL has an empty project.
using SessionMap = std::map<std::string, std::string>;

Result<SessionMap> parse_map(std::string_view text, const std::string &file);

} // namespace bulkhead::migrate
