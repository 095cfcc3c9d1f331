// From an event in a ring buffer to a denial, or to the record of an access.
#pragma once

#include "agent/maps/registry.h"
#include "denials/access.h"

namespace bulkhead::daemon {

denials::Denial decode_event(const bh_event &event, std::string_view texts, const maps::Registry &registry);

// Adds a record for each right.
void decode_access(const bh_access &event, std::string_view texts, const maps::Registry &registry,
                   std::vector<denials::Access> &records);

// With the names of the workload in that cgroup.
denials::Access access_by(uint64_t cgroup, const maps::Registry &registry);

} // namespace bulkhead::daemon
