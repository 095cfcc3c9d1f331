// Answers `bulkhead bind` and `bulkhead unbind`.
#pragma once

#include "agent/workloads/sandboxes.h"
#include "agent/workloads/scheduled.h"

namespace bulkhead::daemon {

class ManualBindings {
  public:
    ManualBindings(const os::Cgroups &cgroups, maps::Bindings &bindings, const maps::Registry &registry,
                   const Sandboxes &sandboxes, const ScheduledWorkloads &scheduled)
        : cgroups_(cgroups), bindings_(bindings), registry_(registry), sandboxes_(sandboxes), scheduled_(scheduled) {}

    Result<> bind(const std::string &path, uint32_t project);
    Result<> unbind(const std::string &path);

  private:
    Result<os::Cgroup> open(const std::string &path) const;

    const os::Cgroups &cgroups_;
    maps::Bindings &bindings_;
    const maps::Registry &registry_;
    const Sandboxes &sandboxes_;
    const ScheduledWorkloads &scheduled_;
};

} // namespace bulkhead::daemon
