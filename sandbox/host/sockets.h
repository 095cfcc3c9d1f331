// Before its ABI 9, Landlock does not keep a workload from Unix sockets. Mounts can cover those that exist.
#pragma once

#include <string>
#include <vector>

namespace bulkhead::sandbox {

enum class Sockets { all, datagram }; // the latter take messages without a connect(2), which the supervisor would see

// Those that have a name now, without symlinks.
std::vector<std::string> named_sockets(Sockets which);

} // namespace bulkhead::sandbox
