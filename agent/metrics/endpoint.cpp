#include "agent/metrics/endpoint.h"

#include "base/text.h"
#include "http/metrics.h"

namespace bulkhead::metrics {
namespace {

http::Page page_at(const Sources &sources, std::string_view path) {
    if (path == "/metrics") {
        return {200, exposition(sources)};
    }
    if (path == "/livez") {
        return sources.health.is_alive() ? http::Page{200, "alive\n"} : http::Page{503, "starting, or stuck\n"};
    }
    if (path != "/healthz" && path != "/readyz") {
        return {404, "see /metrics, /livez, /healthz and /readyz\n"};
    }
    return sources.health.is_enforcing() ? http::Page{200, "enforcing\n"}
                                         : http::Page{503, "not enforcing; see `bulkhead status`\n"};
}

} // namespace

Result<Endpoint> Endpoint::listen(const std::string &address, const Sources &sources) {
    auto listener = http::Listener::open(address);
    if (!listener) {
        return fail("cannot serve metrics on {}; free the port, or change metrics_address in agent.yaml",
                    quote(address));
    }
    Endpoint endpoint;
    endpoint.address_ = listener->address;
    endpoint.server_ = TRY(http::serve_metrics(std::move(*listener), std::bind_front(page_at, sources)));
    return endpoint;
}

} // namespace bulkhead::metrics
