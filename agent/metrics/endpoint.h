// Serves /metrics. Every scrape reads the kernel's counters, so no count passes through the ring.
#pragma once

#include "agent/audit/labels.h"
#include "agent/kernel/programs.h"

#include <atomic>

namespace prometheus {
class Collectable;
class Exposer;
} // namespace prometheus

namespace bulkhead::metrics {

struct Sources {
    const kernel::Programs &programs;
    const audit::Labels &labels;
    const std::atomic<uint64_t> &unwritten_lines;
};

class Endpoint {
  public:
    // The sources must outlive the endpoint.
    static Result<Endpoint> listen(const std::string &address, const Sources &sources);

    [[nodiscard]] const std::string &address() const { return address_; } // with port 0 filled in

  private:
    std::shared_ptr<prometheus::Collectable> collector_;
    std::shared_ptr<prometheus::Exposer> server_;
    std::string address_;
};

} // namespace bulkhead::metrics
