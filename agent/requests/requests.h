// Who may ask the agent for what, and the changes that they ask for.
#pragma once

#include "agent/requests/questions.h"

namespace bulkhead::daemon {

Result<control::Reply> answer(Node &node, const Caller &caller, const control::Request &request);

} // namespace bulkhead::daemon
