// Metrics for Prometheus, gathered at each scrape, and a server for them and for health checks.
#pragma once

#include "http/server.h"

#include <prometheus/metric_family.h>

namespace bulkhead::http {

class Metrics {
  public:
    static constexpr const char *media_type = "text/plain; version=0.0.4; charset=utf-8";

    // Each begins a family, which add() gives its series.
    Metrics &counter(const char *name, const char *help) {
        return begin({name, help, prometheus::MetricType::Counter});
    }
    Metrics &gauge(const char *name, const char *help) { return begin({name, help, prometheus::MetricType::Gauge}); }
    void add(uint64_t value, std::vector<prometheus::ClientMetric::Label> labels = {});

    [[nodiscard]] std::string text() const;

  private:
    Metrics &begin(prometheus::MetricFamily family);

    std::vector<prometheus::MetricFamily> families_;
};

struct Page {
    unsigned status = 0;
    std::string text;
};

// Each client has a quota of connections, so that none can keep a scraper or a probe out.
Result<Server> serve_metrics(Listener listener, std::function<Page(std::string_view path)> page_at);

} // namespace bulkhead::http
