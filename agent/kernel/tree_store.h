// The trees that are in the kernel, and the generation of projects that uses them.
#pragma once

#include "agent/kernel/programs.h"
#include "agent/kernel/tree.h"

#include <set>
#include <unordered_map>

namespace bulkhead::kernel {

struct Generation {
    Tree owners;
    struct Project {
        uint32_t id;
        std::vector<Edge> rules;
        bool audit;
    };
    std::vector<Project> projects;
    std::vector<bh_pattern> patterns;
    std::set<std::string> root_names, partition_names; // for the filter
};

// Trees never change, and equal ones are stored once.
class TreeStore {
  public:
    explicit TreeStore(const Programs &programs) : programs_(&programs) {}

    // Returns the tree's id. Sandboxes, which any user can start, may fill only half the map.
    Result<uint32_t> acquire_for_sandbox(const std::vector<Edge> &edges);
    void release(uint32_t id);

    // Takes over the trees that a previous agent left: one reference for each of `sandboxes`.
    // The rest stays in force until the next publish(), and is then removed.
    void adopt(const std::multiset<uint32_t> &sandboxes);

    // Switches every workload to the generation at once. On an error the last one stays in force.
    Result<> publish(const Generation &generation);

    [[nodiscard]] size_t edge_count() const { return edge_count_; }

  private:
    struct Stored {
        std::string bytes; // of its edges, numbered from 0
        size_t references = 0;
    };

    Result<uint32_t> acquire(const std::vector<Edge> &edges);
    Result<uint32_t> insert(const std::vector<Edge> &edges);
    Result<> fill(const Generation &generation, std::vector<uint32_t> &held);
    void remember(uint32_t id, const std::vector<Edge> &edges, size_t references);
    void drop_other_generations(const std::vector<uint32_t> &held);

    const Programs *programs_;
    std::map<uint32_t, Stored> trees_;
    std::unordered_map<std::string_view, uint32_t> ids_;
    size_t edge_count_ = 0;
    std::vector<uint32_t> published_;
    std::vector<bh_edge_key> leftovers_;
};

} // namespace bulkhead::kernel
