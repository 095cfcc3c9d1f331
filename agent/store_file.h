// The file of a store, of denials or of accesses.
#pragma once

#include <string>

namespace bulkhead::daemon {

// Makes it if it is missing, and returns whether it was.
bool make_store_file(const std::string &path);

// Renames a damaged store. Returns the end of the error message, which says where it now is.
std::string set_store_aside(const std::string &path);

} // namespace bulkhead::daemon
