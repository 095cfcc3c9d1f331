#include "agent/metrics/endpoint.h"

#include "agent/kernel/denials.h"
#include "policy/text.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

namespace bulkhead::metrics {
namespace {

using prometheus::MetricFamily;

MetricFamily counter(const char *name, const char *help) {
    return {name, help, prometheus::MetricType::Counter, {}};
}

void add(MetricFamily &family, std::vector<prometheus::ClientMetric::Label> labels, uint64_t value) {
    auto &metric = family.metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = static_cast<double>(value);
}

class Collector : public prometheus::Collectable {
  public:
    explicit Collector(const Sources &sources) : sources_(sources) {}

    [[nodiscard]] std::vector<MetricFamily> Collect() const override {
        const kernel::Counts counts = kernel::read_counts(sources_.programs);

        // Each route is there from the start, so that its first denial is an increase.
        auto cross = counter("cross_project_access_denied_total", "Refused accesses to another project's files.");
        for (unsigned operation = 0; operation <= BH_OP_CONNECT; operation++) {
            add(cross, {{"route", std::string(audit::operation_name(operation))}, {"reason", "cross_project"}},
                counts.cross_project.at(operation));
        }

        auto denials = counter("bulkhead_denials_total", "Refused accesses.");
        auto audited = counter("bulkhead_audited_total", "Accesses that only audit mode let through.");
        for (const auto &[key, count] : counts.denials) {
            add(key.audited != 0 ? audited : denials,
                {{"project", sources_.labels.project(key.project)},
                 {"reason", std::string(audit::reason_name(key.reason))},
                 {"operation", std::string(audit::operation_name(key.operation))}},
                count);
        }

        auto losses = counter("bulkhead_lost_total", "What a stage had no room for.");
        add(losses, {{"stage", "ring_buffer"}}, counts.losses[BH_LOST_EVENT]);
        add(losses, {{"stage", "counters"}}, counts.losses[BH_LOST_COUNTER]);
        add(losses, {{"stage", "bindings"}}, counts.losses[BH_LOST_BINDING]);
        add(losses, {{"stage", "log"}}, sources_.unwritten_lines);
        return {cross, denials, audited, losses};
    }

  private:
    Sources sources_;
};

} // namespace

Result<Endpoint> Endpoint::listen(const std::string &address, const Sources &sources) {
    Endpoint endpoint;
    try {
        endpoint.server_ = std::make_shared<prometheus::Exposer>(address);
    } catch (const std::exception &) {
        return fail("cannot serve metrics on {}; free the port, or change metrics_address in agent.yaml",
                    inert(address));
    }
    endpoint.collector_ = std::make_shared<Collector>(sources);
    endpoint.server_->RegisterCollectable(endpoint.collector_);
    endpoint.address_ =
        fmt::format("{}:{}", address.substr(0, address.rfind(':')), endpoint.server_->GetListeningPorts().at(0));
    return endpoint;
}

} // namespace bulkhead::metrics
