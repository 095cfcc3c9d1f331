#include "agent/maps/tree_store.h"

#include <algorithm>

namespace bulkhead::maps {
namespace {

// The bytes are those of a vector or of a string on the heap, so they are aligned.
std::span<const compile::Edge> edges_in(std::string_view bytes) {
    return {reinterpret_cast<const compile::Edge *>(bytes.data()), bytes.size() / sizeof(compile::Edge)};
}

} // namespace

// In order, and with both ends of the range of numbers.
std::vector<uint32_t> TreeStore::nodes_in_use() const {
    std::vector<uint32_t> nodes = {0, BH_SELF_TEST_NODES};
    for (const compile::Edge &edge : edges_.all()) {
        nodes.insert(nodes.end(), {edge.key.node, edge.value.node});
    }
    for (const auto &[id, tree] : trees_) { // an empty one has no edge
        nodes.push_back(id);
    }
    std::erase_if(nodes, [](uint32_t node) { return node > BH_SELF_TEST_NODES; });
    std::ranges::sort(nodes);
    return nodes;
}

// Numbers count up, so that none comes back soon. When they run out, they go on in the widest unused range.
Result<uint32_t> TreeStore::new_nodes(size_t count) {
    if (uint64_t{edges_.last_node()} + count + 1 >= next_in_use_) {
        const std::vector<uint32_t> nodes = nodes_in_use();
        size_t widest = 0;
        for (size_t index = 1; index + 1 < nodes.size(); index++) {
            widest = nodes[index + 1] - nodes[index] > nodes[widest + 1] - nodes[widest] ? index : widest;
        }
        if (nodes[widest] + count + 1 >= nodes[widest + 1]) {
            return fail_as(ENOSPC, "the node has no {} free rule ids in a row", count);
        }
        TRY(edges_.set_last_node(nodes[widest]));
        next_in_use_ = nodes[widest + 1];
    }
    const uint32_t first = edges_.last_node() + 1;
    TRY(edges_.set_last_node(first + count));
    return first;
}

uint32_t TreeStore::id_of(const std::vector<compile::Edge> &edges) const {
    const auto found = ids_.find(bytes_of(edges));
    return found != ids_.end() ? found->second : 0;
}

size_t TreeStore::edges_of(uint32_t id) const {
    return trees_.contains(id) ? edges_in(trees_.at(id).bytes).size() : 0;
}

void TreeStore::remember(uint32_t id, std::string_view bytes, size_t references) {
    const Stored &stored = trees_[id] = {std::string(bytes), references};
    ids_.emplace(stored.bytes, id);
}

Result<uint32_t> TreeStore::acquire(std::string_view bytes) {
    if (const auto found = ids_.find(bytes); found != ids_.end()) {
        trees_.at(found->second).references++;
        return found->second;
    }
    const uint32_t id = TRY(new_nodes(bytes.size() / sizeof(compile::Edge)));
    const auto inserted = edges_.insert(edges_in(bytes), id);
    remember(id, bytes, 1); // afterwards, as a growing map also takes memory
    if (!inserted) {
        release(id);
        return Failure(inserted.error());
    }
    return id;
}

void TreeStore::count_for_sandboxes(uint32_t id) {
    sandbox_edges_ += std::exchange(trees_.at(id).is_counted, true) ? 0 : edges_of(id);
}

Result<uint32_t> TreeStore::acquire_for_sandbox(const std::vector<compile::Edge> &edges) {
    if (!ids_.contains(bytes_of(edges)) && sandbox_edges_ + edges.size() > BH_MAX_PART_EDGES) {
        return fail_as(ENOSPC, "the kernel's map of rules is too full for another sandbox");
    }
    const uint32_t id = TRY(acquire(bytes_of(edges)));
    count_for_sandboxes(id);
    return id;
}

void TreeStore::release(uint32_t id) {
    const auto found = trees_.find(id);
    if (found == trees_.end() || --found->second.references > 0) {
        return;
    }
    sandbox_edges_ -= found->second.is_counted ? edges_of(id) : 0;
    const std::string &bytes = found->second.bytes;
    for (compile::Edge edge : edges_in(bytes)) {
        edge.key.node += id;
        edges_.erase(edge.key);
    }
    if (const auto named = ids_.find(bytes); named != ids_.end() && named->second == id) {
        ids_.erase(named);
    }
    trees_.erase(found);
}

bool TreeStore::holds(const compile::Edge &edge) const {
    const auto next = trees_.lower_bound(edge.value.node);
    return next != trees_.begin() &&
           edge.value.node - std::prev(next)->first <= edges_in(std::prev(next)->second.bytes).size();
}

void TreeStore::adopt(const std::multiset<uint32_t> &sandboxes) {
    const auto arrival = [](const compile::Edge &edge) { return edge.value.node; };
    std::vector<compile::Edge> all = sandboxes.empty() ? std::vector<compile::Edge>() : edges_.all();
    std::ranges::sort(all, {}, arrival);
    // A tree's nodes are numbered on from its id, and no edge arrives at the next tree's.
    for (const uint32_t id : std::set(sandboxes.begin(), sandboxes.end())) {
        std::vector<compile::Edge> edges;
        for (auto next = std::ranges::upper_bound(all, id, {}, arrival);
             next != all.end() && arrival(*next) == id + edges.size() + 1; ++next) {
            edges.push_back(*next);
            edges.back().key.node -= id;
            edges.back().value.node -= id;
        }
        remember(id, bytes_of(edges), sandboxes.count(id));
        count_for_sandboxes(id);
    }
    all = {};
    const std::vector<uint32_t> nodes = nodes_in_use();
    next_in_use_ = *std::ranges::upper_bound(nodes, std::min(edges_.last_node(), BH_SELF_TEST_NODES - 1));
}

} // namespace bulkhead::maps
