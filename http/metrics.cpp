#include "http/metrics.h"

#include "http/sockets.h"

#include <prometheus/text_serializer.h>

namespace bulkhead::http {

constexpr unsigned room = 256;
constexpr unsigned kept_for_root = 32;
constexpr unsigned quota = 16;
constexpr auto timeout = std::chrono::seconds(5);

Metrics &Metrics::begin(prometheus::MetricFamily family) {
    families_.push_back(std::move(family));
    return *this;
}

void Metrics::add(uint64_t value, std::vector<prometheus::ClientMetric::Label> labels) {
    const auto number = static_cast<double>(value);
    families_.back().metric.push_back({.label = std::move(labels), .counter = {number}, .gauge = {number}});
}

std::string Metrics::text() const {
    return prometheus::TextSerializer().Serialize(families_);
}

Result<Server> serve_metrics(Listener listener, std::function<Page(std::string_view path)> page_at) {
    os::allow_many_descriptors();
    const auto answer = [page_at = std::move(page_at)](const Request &request) -> Response {
        auto [status, text] = page_at(request.path);
        return {status, {{"Content-Type", Metrics::media_type}}, std::move(text)};
    };
    const auto admit = [slots = std::make_shared<Slots>()](int socket) {
        const std::string client_id = client_id_of(socket);
        return client_id == root_client_id ? slots->take(client_id, room, room)
                                           : slots->take(client_id, quota, room - kept_for_root);
    };
    std::vector<Listener> listeners;
    listeners.push_back(std::move(listener));
    return Server::start(std::move(listeners), {.answer = answer,
                                                .admit = admit,
                                                .max_connections = 2 * room, // so that admit() decides
                                                .head_timeout = timeout,
                                                .send_timeout = timeout});
}

} // namespace bulkhead::http
