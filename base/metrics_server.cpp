#include "base/metrics_server.h"

#include "base/exposition.h"
#include "base/peers.h"
#include "base/slots.h"

namespace bulkhead::http {

constexpr unsigned room = 256;
constexpr unsigned kept_for_root = 32;
constexpr unsigned quota = 16;
constexpr auto patience = std::chrono::seconds(5);

Result<Server> serve_metrics(os::Listener listener, std::function<Page(std::string_view path)> page_at) {
    os::allow_many_descriptors();
    const auto answer = [page_at = std::move(page_at)](const Request &request) -> Response {
        auto [status, text] = page_at(request.path);
        return {status, {{"Content-Type", Exposition::media_type}}, std::move(text)};
    };
    const auto admit = [slots = std::make_shared<Slots>()](int socket) {
        const std::string party = os::party_of(socket);
        return party == os::root_party ? slots->take(party, room, room)
                                       : slots->take(party, quota, room - kept_for_root);
    };
    std::vector<os::Listener> listeners;
    listeners.push_back(std::move(listener));
    return Server::start(std::move(listeners), {.answer = answer,
                                                .admit = admit,
                                                .max_connections = 2 * room, // so that admit() decides
                                                .head_patience = patience,
                                                .send_patience = patience});
}

} // namespace bulkhead::http
