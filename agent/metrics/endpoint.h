// Serves /metrics, /livez, /healthz and /readyz. Each scrape reads the kernel's counters, so a full ring loses no
// count.
#pragma once

#include "agent/kernel/programs.h"
#include "agent/maps/maps.h"
#include "agent/maps/registry.h"
#include "agent/metrics/health.h"
#include "http/server.h"

namespace bulkhead::metrics {

struct Sources {
    const kernel::Programs &programs;
    const maps::Bindings &bindings;
    const maps::Registry &registry;
    const Health &health;
};

class Endpoint {
  public:
    // What `sources` refers to must outlive the endpoint.
    static Result<Endpoint> listen(const std::string &address, const Sources &sources);

    [[nodiscard]] const std::string &address() const { return address_; } // with port 0 filled in

  private:
    http::Server server_;
    std::string address_;
};

} // namespace bulkhead::metrics
