// Carries out a plan in the calling process.
#pragma once

#include "sandbox/network/relay_process.h"
#include "sandbox/plan/plan.h"
#include "sandbox/record.h"

namespace bulkhead::sandbox {

// A sandbox with a PID namespace, once all of its processes have ended.
struct Ending {
    const Plan &plan;
    const Record &record;
    timespec start;
};

using AtExit = std::function<void(const Ending &)>;

struct Helpers {
    api::Client *agent;        // null without the bpf layer
    const RelayProcess *relay; // null without a network of its own
    const AtExit &at_exit;     // called outside the sandbox
};

// After an error the process may be confined in part, and must not run the command.
Result<> apply(const Plan &plan, const Helpers &helpers, Record record, std::vector<std::string> &notes);

} // namespace bulkhead::sandbox
