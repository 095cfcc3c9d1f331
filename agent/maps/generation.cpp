#include "agent/maps/generation.h"

#include <cstring>

namespace bulkhead::maps {

uint32_t filter_slot(const std::string &name, bool partition) {
    uint64_t first_bytes = 0;
    std::memcpy(&first_bytes, name.data(), std::min(name.size(), sizeof(first_bytes)));
    return bh_filter_slot(first_bytes, name.size(), partition ? 1 : 0);
}

size_t Generation::edge_count() const {
    size_t count = owners.size() + projects.size();
    for (const std::string &tree : rule_trees) {
        count += tree.size() / sizeof(Edge);
    }
    return count;
}

Result<> Generation::check_limits() const {
    if (patterns.size() > BH_MAX_PATTERNS) {
        return fail("there are {} cgroup patterns; the limit is {}", patterns.size(), int{BH_MAX_PATTERNS});
    }
    if (edge_count() > BH_MAX_EDGES) {
        return fail("the roots and rules have {} path components; the limit is {}", edge_count(), int{BH_MAX_EDGES});
    }
    return {};
}

} // namespace bulkhead::maps
