// Carries out a plan in the calling process.
#pragma once

#include "sandbox/network/relay_process.h"
#include "sandbox/plan/plan.h"
#include "sandbox/record.h"

namespace bulkhead::sandbox {

// `agent` is null without the bpf layer, and `relay` without a network of its own. After an error the process may be
// confined in part, and must not run the command.
Result<> apply(const Plan &plan, api::Client *agent, const RelayProcess *relay, Record record,
               std::vector<std::string> &notes);

} // namespace bulkhead::sandbox
