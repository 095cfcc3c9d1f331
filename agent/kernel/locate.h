// Asks the kernel where an object lies, in the terms that its own walk uses.
#pragma once

#include "agent/kernel/programs.h"
#include "agent/maps/tree.h"

namespace bulkhead::kernel {

inline constexpr int own_descriptor = -1;

// `fd` is open in the process at the other end of the socket `peer`, or in this one. `beneath`
// names what lies under it and may not exist yet.
Result<Location> locate(const Programs &programs, int peer, int fd, const std::vector<std::string> &beneath);

// For the top of a tmpfs that the peer has just made for itself. Projects' rules do not apply in it.
Result<Location> locate_private(const Programs &programs, int peer, int fd);

// For a path without symlinks, of which only a leading part need exist or be readable.
Result<Location> locate(const Programs &programs, const std::string &path);

} // namespace bulkhead::kernel
