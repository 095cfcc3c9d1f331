// Rules go by names, so they cannot hide a denied file's contents in git's history. The user is told, once.
#pragma once

#include "sandbox/checkout/checkout.h"

namespace bulkhead::sandbox {

// A note for the denied files that were committed, and that no earlier run has named. `memory` is a file that keeps
// those, and the commits that were looked at under these rules. It may be empty.
std::vector<std::string> denied_files_in_history(const Checkout &checkout, const policy::RuleSet &rules,
                                                 const std::string &memory);

} // namespace bulkhead::sandbox
