// A denial as a line of the log.
#pragma once

#include "base/result.h"
#include "denials/denial.h"

#include <optional>

namespace bulkhead::denials {

// Valid JSON in ASCII, whatever bytes the names hold. Ends in a newline.
std::string json_line(const Denial &denial);

// Skips what a log collector has put before the object. None if the line is not a denial.
std::optional<Denial> parse_json_line(std::string_view line);

std::string format_time(Time time); // RFC 3339, in UTC

// RFC 3339, or its leading part down to the date. Without a zone it is local time.
std::optional<Time> parse_time(std::string_view text);

} // namespace bulkhead::denials
