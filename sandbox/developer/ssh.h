// --ssh-agent: a workload signs and pushes with keys that it cannot read.
#pragma once

#include "sandbox/spec/spec.h"

namespace bulkhead::sandbox {

// Grants the agent's socket and ssh's public files, and allows the hosts of the checkout's ssh remotes.
Result<> add_ssh_agent(Spec &spec);

} // namespace bulkhead::sandbox
