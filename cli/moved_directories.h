// Finds the directories that a process holds, and that another machine has moved. The kernel knows such a directory by
// its old path until this node looks up the new one, so it still has the old path's owner and rules.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace bulkhead::cli {

// Their old paths. It asks the servers, and so may hang. It takes on the process's ids, since a server may squash root,
// so give it a thread that ends afterwards.
std::vector<std::string> find_moved_directories(const std::vector<pid_t> &threads);

} // namespace bulkhead::cli
