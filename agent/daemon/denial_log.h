// Writes a line for each event, on a thread of its own: a slow reader must not stall the agent.
#pragma once

#include "agent/audit/labels.h"
#include "agent/kernel/denials.h"

#include <atomic>
#include <thread>

namespace bulkhead::daemon {

// Returns whether the line was written.
using LineWriter = std::function<bool(std::string_view line)>;

// The thread writes what is left in the ring when it is asked to stop.
Result<std::jthread> start_denial_log(const kernel::Programs &programs, const audit::Labels &labels, LineWriter write,
                                      std::atomic<uint64_t> &unwritten_lines);

} // namespace bulkhead::daemon
