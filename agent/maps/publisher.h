// Writes a generation to the kernel, or a delta as an amendment (bpf/shared.h). Either takes effect atomically.
#pragma once

#include "agent/maps/owners_editor.h"
#include "agent/maps/tree_store.h"

namespace bulkhead::maps {

class Publisher {
  public:
    Publisher(TreeStore &trees, Edges &edges, Generations &generations)
        : trees_(trees), edges_(edges), generations_(generations) {}

    // After an error, what was in force stays. It removes what an earlier agent left, but for the trees of the store.
    Result<> publish(const compile::Generation &generation);
    // The same, at a cost that does not grow with the generation. After an error only publish() can follow.
    Result<> amend(const compile::MapDelta &delta);

    // Among the owners in force: the project that holds the location, BH_UNCLAIMED, or 0.
    [[nodiscard]] uint32_t owner_at(const compile::Location &location) const;
    [[nodiscard]] bool has_generation() const { return generations_.current() != 0; }

  private:
    using Trees = std::map<uint32_t, uint32_t>;   // rule trees' ids by project, each a TreeStore reference
    using Patterns = std::map<uint32_t, bh_glob>; // by index

    Result<> fill(const compile::Generation &generation, uint32_t owners, Trees &held);
    void set_published(const Trees &held);
    void index_generation(const compile::Generation &generation, uint32_t owners);
    void release_unused();

    Result<Patterns> place_patterns(const compile::MapDelta &delta);
    Result<> write_amendment(std::vector<compile::Edge> edges, const Patterns &patterns);
    Result<> merge_amendment(const std::vector<compile::Edge> &edges, const Patterns &patterns);

    TreeStore &trees_;
    Edges &edges_;
    Generations &generations_;
    std::vector<uint32_t> published_; // rule trees' ids, indexed by the project's id
    std::vector<uint32_t> unused_;    // references to trees that programs may still walk

    bool can_amend_ = false; // the fields below match the kernel's maps, which hold no leftovers
    RootCounts root_counts_;
    std::multimap<uint32_t, uint32_t> pattern_indexes_; // by project
    std::vector<uint32_t> blank_patterns_;              // the kernel stops at the first index that is missing
    uint32_t pattern_count_ = 0;
};

} // namespace bulkhead::maps
