// Serves /metrics, /livez, /healthz and /readyz.
#pragma once

#include "agent/metrics/families.h"
#include "http/server.h"

namespace bulkhead::metrics {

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
