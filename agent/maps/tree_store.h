// The trees of rules that are in the kernel, and the numbers of all nodes.
#pragma once

#include "agent/maps/maps.h"

#include <set>
#include <unordered_map>

namespace bulkhead::maps {

// Equal trees are stored once, and none changes.
class TreeStore {
  public:
    explicit TreeStore(Edges &edges) : edges_(edges) {}

    // Each returns the tree's id. Sandboxes have a limit of their own, so that they cannot crowd out a configuration.
    Result<uint32_t> acquire(std::string_view bytes);
    Result<uint32_t> acquire_for_sandbox(const std::vector<compile::Edge> &edges);
    void release(uint32_t id);

    // Takes over the trees that a previous agent left: one reference for each of `sandboxes`.
    void adopt(const std::multiset<uint32_t> &sandboxes);

    Result<uint32_t> new_nodes(size_t count); // the first of `count` + 1 numbers

    [[nodiscard]] bool holds(const compile::Edge &edge) const;
    [[nodiscard]] size_t edge_count() const { return edges_.size(); }
    [[nodiscard]] uint32_t id_of(const std::vector<compile::Edge> &edges) const; // 0 if it is not stored
    [[nodiscard]] size_t edges_of(uint32_t id) const;

  private:
    struct Stored {
        std::string bytes; // of its edges, numbered from 0
        size_t references = 0;
        bool is_counted = false; // in `sandbox_edges_`
    };

    [[nodiscard]] std::vector<uint32_t> nodes_in_use() const;
    void remember(uint32_t id, std::string_view bytes, size_t references);
    void count_for_sandboxes(uint32_t id);

    Edges &edges_;
    std::map<uint32_t, Stored> trees_;
    std::unordered_map<std::string_view, uint32_t> ids_;
    size_t sandbox_edges_ = 0;
    uint32_t next_in_use_ = BH_SELF_TEST_NODES; // the numbers between the last one given and this are free
};

} // namespace bulkhead::maps
