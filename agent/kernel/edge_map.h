// The kernel's one map of the edges of every tree. It is replaced by a larger copy as it fills.
#pragma once

#include "agent/kernel/programs.h"
#include "agent/maps/tree.h"
#include "base/fd.h"

#include <optional>
#include <span>

namespace bulkhead::kernel {

class EdgeMap {
  public:
    // The previous agent's, or a new one.
    static Result<EdgeMap> open(const Programs &programs);

    // Adds `first_node` to their numbers. On an error some may have been inserted.
    Result<> insert(std::span<const Edge> edges, uint32_t first_node = 0);
    void erase(const bh_edge_key &key);

    [[nodiscard]] std::optional<bh_edge> find(const bh_edge_key &key) const;
    [[nodiscard]] std::vector<Edge> all() const;
    [[nodiscard]] size_t size() const { return size_; }

  private:
    Result<> reserve(size_t size);

    const Programs *programs_ = nullptr;
    os::Fd map_;
    size_t size_ = 0, capacity_ = 0;
};

} // namespace bulkhead::kernel
