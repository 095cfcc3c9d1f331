// The metrics. Every scrape reads the kernel's counters, so no count passes through the ring.
#pragma once

#include "agent/kernel/programs.h"
#include "agent/maps/maps.h"
#include "agent/maps/registry.h"
#include "agent/metrics/health.h"

namespace bulkhead::metrics {

struct Sources {
    const kernel::Programs &programs;
    const maps::Bindings &bindings;
    const maps::Registry &registry;
    const Health &health;
};

std::string exposition(const Sources &sources); // in Prometheus's text format

} // namespace bulkhead::metrics
