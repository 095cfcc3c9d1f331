#include "agent/kernel/tree_store.h"

#include "agent/kernel/skeleton.h"

#include <cstring>

namespace bulkhead::kernel {
namespace {

std::string_view bytes_of(const std::vector<Edge> &edges) {
    return {reinterpret_cast<const char *>(edges.data()), edges.size() * sizeof(Edge)};
}

void add_to_filter(bulkhead_bpf &skeleton, const std::set<std::string> &names, bool partition) {
    for (const std::string &name : names) {
        uint64_t first_bytes = 0;
        std::memcpy(&first_bytes, name.data(), std::min(name.size(), sizeof(first_bytes)));
        const uint32_t slot = bh_filter_slot(first_bytes, name.size(), partition ? 1 : 0);
        skeleton.bss->name_filter[slot / 8] |= 1U << (slot % 8);
        skeleton.bss->has_partitions |= partition ? 1 : 0;
    }
}

template <typename Key, typename Value> void erase_others(const bpf_map *map, uint32_t generation) {
    for (const auto &[key, value] : entries_of<Key, Value>(map)) {
        if (key.owners != generation) {
            erase(map, key);
        }
    }
}

} // namespace

void TreeStore::remember(uint32_t id, const std::vector<Edge> &edges, size_t references) {
    const Stored &stored = trees_[id] = {std::string(bytes_of(edges)), references};
    ids_.emplace(stored.bytes, id);
    edge_count_ += edges.size();
}

Result<uint32_t> TreeStore::insert(const std::vector<Edge> &edges) {
    bulkhead_bpf &skeleton = programs_->skeleton();
    if (UINT32_MAX - skeleton.bss->last_node <= edges.size()) {
        return fail("the node has run out of rule ids; drain it, then detach and start the agent");
    }
    const uint32_t id = skeleton.bss->last_node + 1;
    skeleton.bss->last_node = id + edges.size();
    remember(id, edges, 1);
    for (Edge edge : edges) {
        edge.key.node += id;
        edge.value.node += id;
        if (const auto stored = store(skeleton.maps.edges, edge.key, edge.value); !stored) {
            release(id);
            return Failure(stored.error());
        }
    }
    return id;
}

Result<uint32_t> TreeStore::acquire(const std::vector<Edge> &edges) {
    const auto found = ids_.find(bytes_of(edges));
    if (found == ids_.end()) {
        return insert(edges);
    }
    trees_.at(found->second).references++;
    return found->second;
}

Result<uint32_t> TreeStore::acquire_for_sandbox(const std::vector<Edge> &edges) {
    if (!ids_.contains(bytes_of(edges)) && edge_count_ + edges.size() > BH_MAX_EDGES / 2) {
        return fail("the kernel's map of rules is too full for another sandbox");
    }
    return acquire(edges);
}

void TreeStore::release(uint32_t id) {
    const auto found = trees_.find(id);
    if (found == trees_.end() || --found->second.references > 0) {
        return;
    }
    const std::string &bytes = found->second.bytes;
    for (size_t offset = 0; offset < bytes.size(); offset += sizeof(Edge)) {
        Edge edge{};
        std::memcpy(&edge, &bytes[offset], sizeof(edge));
        edge.key.node += id;
        erase(programs_->skeleton().maps.edges, edge.key);
        edge_count_--;
    }
    if (const auto named = ids_.find(bytes); named != ids_.end() && named->second == id) {
        ids_.erase(named);
    }
    trees_.erase(found);
}

void TreeStore::adopt(const std::multiset<uint32_t> &sandboxes) {
    std::map<uint32_t, Edge> arriving_at;
    for (const auto &[key, value] : entries_of<bh_edge_key, bh_edge>(programs_->skeleton().maps.edges)) {
        arriving_at[value.node] = {key, value};
    }
    // A tree's nodes are numbered on from its id, and no edge arrives at the next tree's.
    for (const uint32_t id : std::set(sandboxes.begin(), sandboxes.end())) {
        std::vector<Edge> edges;
        while (auto next = arriving_at.extract(id + edges.size() + 1)) {
            next.mapped().key.node -= id;
            next.mapped().value.node -= id;
            edges.push_back(next.mapped());
        }
        remember(id, edges, sandboxes.count(id));
    }
    for (const auto &[node, edge] : arriving_at) {
        leftovers_.push_back(edge.key);
    }
}

Result<> TreeStore::fill(const Generation &generation, std::vector<uint32_t> &held) {
    bulkhead_bpf &skeleton = programs_->skeleton();
    // Never shared, as its id names the generation.
    const uint32_t owners = held.emplace_back(TRY(insert(generation.owners.edges())));
    for (const auto &project : generation.projects) {
        const bh_project entry{held.emplace_back(TRY(acquire(project.rules))), project.audit ? unsigned{BH_AUDIT} : 0U};
        TRY(store(skeleton.maps.projects, bh_project_key{owners, project.id}, entry));
    }
    for (uint32_t index = 0; index < generation.patterns.size(); index++) {
        TRY(store(skeleton.maps.patterns, bh_pattern_key{owners, index}, generation.patterns[index]));
    }
    add_to_filter(skeleton, generation.root_names, false);
    add_to_filter(skeleton, generation.partition_names, true);
    return {};
}

void TreeStore::drop_other_generations(const std::vector<uint32_t> &held) {
    bulkhead_bpf &skeleton = programs_->skeleton();
    erase_others<bh_project_key, bh_project>(skeleton.maps.projects, skeleton.bss->current_owners);
    erase_others<bh_pattern_key, bh_pattern>(skeleton.maps.patterns, skeleton.bss->current_owners);
    for (const uint32_t id : held) {
        release(id);
    }
}

Result<> TreeStore::publish(const Generation &generation) {
    if (generation.patterns.size() > BH_MAX_PATTERNS) {
        return fail("there are {} cgroup patterns; the limit is {}", generation.patterns.size(), int{BH_MAX_PATTERNS});
    }
    drop_other_generations({}); // one that an agent was killed while filling
    std::vector<uint32_t> held;
    if (auto filled = fill(generation, held); !filled) {
        drop_other_generations(held);
        return filled;
    }
    shared(programs_->skeleton().bss->current_owners) = held.front();
    held.swap(published_);
    TRY(programs_->wait_for_readers());
    drop_other_generations(held);
    for (const bh_edge_key &key : std::exchange(leftovers_, {})) {
        erase(programs_->skeleton().maps.edges, key);
    }
    return {};
}

} // namespace bulkhead::kernel
