// The numbers that the kernel has for projects. A name keeps its id for as long as the kernel's state lasts.
#pragma once

#include "agent/maps/maps.h"
#include "agent/maps/registry.h"

namespace bulkhead::daemon {

class ProjectIds {
  public:
    ProjectIds(maps::PinnedStore &pinned_store, maps::Registry &registry);

    Result<uint32_t> of(const std::string &name); // a new one if it has none
    [[nodiscard]] const Shared<compile::ProjectIds> &all() const { return ids_; }

  private:
    maps::PinnedStore &pinned_store_;
    maps::Registry &registry_;
    Shared<compile::ProjectIds> ids_;
    // A record has the id of its first name, and as many more names as fit in one piece, a line each.
    uint32_t last_record_id_ = 0;
    std::string last_record_;
};

} // namespace bulkhead::daemon
