// How full the kernel's maps are.
#pragma once

#include "agent/kernel/programs.h"

namespace bulkhead::kernel {

struct MapUse {
    const char *name;
    size_t entries, capacity;
};

// Safe from any thread. The map of edges is too large to count each time, so the caller knows.
std::vector<MapUse> map_use(const Programs &programs, size_t projects, size_t edges);

} // namespace bulkhead::kernel
