// Computes which edges a MapDelta changes in the tree of owners. It reads only the edges on the delta's own paths.
#pragma once

#include "agent/maps/maps.h"
#include "compile/compile.h"

#include <unordered_map>

namespace bulkhead::maps {

// How many roots end at or beneath each node of the owners.
class RootCounts {
  public:
    RootCounts() = default;
    RootCounts(const std::vector<compile::Edge> &owners, uint32_t first_node); // as Tree::edges() gives them

    [[nodiscard]] uint32_t at(uint32_t node) const { return others_.contains(node) ? others_.at(node) : 1; }
    void set(uint32_t node, uint32_t count);

  private:
    std::unordered_map<uint32_t, uint32_t> others_; // the counts other than 1, which most nodes have
};

class OwnersEditor {
  public:
    // It numbers new nodes on from `last_node`, and keeps `counts` in step.
    OwnersEditor(const Edges &edges, RootCounts &counts, uint32_t owners, uint32_t last_node)
        : edges_(edges), counts_(counts), owners_(owners), last_node_(last_node) {}

    static size_t most_new_nodes(const compile::MapDelta &delta);

    // Fails where the result may not be the tree that a whole generation would have.
    Result<> change_roots(const compile::MapDelta &delta);
    void set_project(uint32_t id, uint32_t rules, uint32_t flags);
    void remove_project(uint32_t id) { set({compile::key_of_project(owners_, id)}); }

    [[nodiscard]] std::vector<compile::Edge> changes() const; // an edge to node 0 is removed

  private:
    [[nodiscard]] std::optional<bh_edge> find(const bh_edge_key &key) const;
    void set(const compile::Edge &edge);
    Result<std::vector<compile::Edge>> edges_to_root(const compile::FsRelativePath &fs_path, uint32_t project) const;
    Result<> remove(const compile::FsRelativePath &fs_path, uint32_t project);
    Result<> add(const compile::FsRelativePath &fs_path, const compile::Mark &mark);

    const Edges &edges_;
    RootCounts &counts_;
    uint32_t owners_, last_node_;
    std::map<std::string, compile::Edge> changes_; // by the bytes of the key
    std::set<uint32_t> emptied_;                   // fixed nodes that have lost their last root
};

} // namespace bulkhead::maps
