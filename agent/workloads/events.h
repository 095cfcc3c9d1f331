// From an event in the ring buffer to a denial.
#pragma once

#include "agent/maps/registry.h"
#include "denials/denial.h"

namespace bulkhead::daemon {

denials::Denial decode_event(const bh_event &event, std::string_view texts, const maps::Registry &registry);

} // namespace bulkhead::daemon
