// The service manager and its journal. libsystemd is loaded only under systemd: linking it would slow
// every start of `run`.
#pragma once

#include "base/result.h"

#include <vector>

namespace bulkhead::os {

// Call it before the others. It does nothing outside a service.
Result<> load_systemd();

void tell_systemd(const char *state);

bool is_stdout_journal();
bool send_to_journal(const std::vector<std::string> &fields); // each is NAME=value

} // namespace bulkhead::os
