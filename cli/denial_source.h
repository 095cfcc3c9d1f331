// Where a query's denials come from.
#pragma once

#include "agent/audit/filter.h"
#include "cli/commands.h"

#include <functional>

namespace bulkhead::cli {

using Visit = std::function<void(audit::Denial)>;

// This node's with an id above `after`: all for root, and anyone else's own. Returns the id reached.
Result<int64_t> stored_denials(const Arguments &arguments, const audit::Filter &filter, int64_t after,
                               const Visit &visit);

// Those in agents' logs, by time.
Result<> logged_denials(const std::vector<std::string> &files, const audit::Filter &filter, const Visit &visit);

} // namespace bulkhead::cli
