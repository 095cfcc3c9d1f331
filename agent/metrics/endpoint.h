// Serves /metrics, /livez, /healthz and /readyz.
#pragma once

#include "agent/metrics/families.h"

struct mg_context;

namespace bulkhead::metrics {

class Endpoint {
  public:
    // What `sources` refers to must outlive the endpoint.
    static Result<Endpoint> listen(const std::string &address, const Sources &sources);

    [[nodiscard]] const std::string &address() const { return address_; } // with port 0 filled in

  private:
    std::unique_ptr<Sources> sources_;
    std::shared_ptr<mg_context> server_;
    std::string address_;
};

} // namespace bulkhead::metrics
