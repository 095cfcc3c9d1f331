// Git takes a file for unchanged if its time is what the index has, unless that is the second in which the index was
// written: then it reads the file. So in a fresh clone, `git commit -a` would stop at a tracked file that is denied.
#pragma once

#include "sandbox/checkout/checkout.h"

namespace bulkhead::sandbox {

// Where git would have to read a denied file, has git refresh the index, as `git status` would. That may mean waiting
// for the next second.
void refresh_index(const Checkout &checkout, const std::function<bool(const std::string &path)> &is_denied);

} // namespace bulkhead::sandbox
