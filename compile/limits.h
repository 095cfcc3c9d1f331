// The agent's limits on a configuration, for a command that has no kernel to ask.
#pragma once

#include "site/site.h"

namespace bulkhead::compile {

// It builds the generation that an agent on this machine would. Returns warnings.
Result<std::vector<std::string>> check_limits(const policy::Config &config, const site::Site &site);

// Refuses a sandbox's patterns where the agent would.
Result<> check_sandbox_limits(const policy::Entries &entries);

} // namespace bulkhead::compile
