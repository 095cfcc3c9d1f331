#include "compile/generation.h"

#include <cstring>

namespace bulkhead::compile {

uint32_t filter_slot(const std::string &name, bool partition) {
    uint64_t first_bytes = 0;
    std::memcpy(&first_bytes, name.data(), std::min(name.size(), sizeof(first_bytes)));
    return bh_filter_slot(first_bytes, name.size(), partition ? 1 : 0);
}

uint32_t Generation::add_rule(uint32_t project, const std::string &path, const std::string &origin) {
    const auto number = static_cast<uint32_t>(std::hash<std::string>()(project == 0 ? origin : path));
    rule_origins[{project, number}] = origin;
    return number;
}

size_t Generation::edge_count() const {
    size_t count = owners.size() + projects.size();
    for (const std::string &tree : rule_trees) {
        count += tree.size() / sizeof(Edge);
    }
    return count;
}

Result<> Generation::check_limits() const {
    if (patterns.size() > BH_MAX_CGROUP_GLOBS) {
        return fail("there are {} cgroup patterns; the limit is {}", patterns.size(), int{BH_MAX_CGROUP_GLOBS});
    }
    if (edge_count() > BH_MAX_EDGES) {
        return fail("the roots and rules have {} path components; the limit is {}", edge_count(), int{BH_MAX_EDGES});
    }
    return {};
}

} // namespace bulkhead::compile
