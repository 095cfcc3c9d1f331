// The CSV that gives each session its project.
#pragma once

#include "base/result.h"

#include <map>

namespace bulkhead::migrate {

inline constexpr size_t max_map_size = size_t{128} << 20;

// By session. One whose project is empty or NULL has an empty project.
using SessionMap = std::map<std::string, std::string>;

// Whether the source has a session of that name. It tells a misplaced row above the header from a title.
using SessionExists = std::function<bool(const std::string &session)>;

Result<SessionMap> parse_map(std::string_view text, const std::string &file, const SessionExists &exists);

} // namespace bulkhead::migrate
