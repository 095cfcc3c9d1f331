// Carries out a plan in the calling process.
#pragma once

#include "sandbox/plan/plan.h"
#include "sandbox/record.h"

namespace bulkhead::sandbox {

// `agent` is null without the bpf layer. After an error the process may be confined in part, and must not run the
// command.
Result<> apply(const Plan &plan, api::Client *agent, Record record, std::vector<std::string> &notes);

} // namespace bulkhead::sandbox
