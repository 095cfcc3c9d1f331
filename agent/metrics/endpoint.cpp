#include "agent/metrics/endpoint.h"

#include "base/text.h"

#include <civetweb.h>

#include <array>

namespace bulkhead::metrics {
namespace {

std::pair<int, std::string> page(std::string_view path, const Sources &sources) {
    if (path == "/metrics") {
        return {200, exposition(sources)};
    }
    if (path == "/livez") {
        return sources.health.is_alive() ? std::pair(200, "alive\n") : std::pair(503, "starting, or stuck\n");
    }
    if (path != "/healthz" && path != "/readyz") {
        return {404, "see /metrics, /livez, /healthz and /readyz\n"};
    }
    return sources.health.is_enforcing() ? std::pair(200, "enforcing\n")
                                         : std::pair(503, "not enforcing; see `bulkhead status`\n");
}

int answer(mg_connection *connection) {
    const mg_request_info *request = mg_get_request_info(connection);
    const auto [status, body] =
        page(request->local_uri != nullptr ? request->local_uri : "", *static_cast<Sources *>(request->user_data));
    const std::string response = fmt::format("HTTP/1.1 {} {}\r\nContent-Type: text/plain; version=0.0.4; "
                                             "charset=utf-8\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
                                             status, mg_get_response_code_text(connection, status), body.size(),
                                             std::string_view(request->request_method) == "HEAD" ? "" : body);
    mg_write(connection, response.data(), response.size());
    return status;
}

} // namespace

Result<Endpoint> Endpoint::listen(const std::string &address, const Sources &sources) {
    Endpoint endpoint;
    endpoint.sources_ = std::make_unique<Sources>(sources);
    const mg_callbacks callbacks{.begin_request = answer};
    std::array<const char *, 7> options = {"listening_ports",    address.c_str(), "num_threads", "4",
                                           "request_timeout_ms", "5000"};
    mg_context *server = mg_start(&callbacks, endpoint.sources_.get(), options.data());
    if (server == nullptr) {
        return fail("cannot serve metrics on {}; free the port, or change metrics_address in agent.yaml",
                    inert(address));
    }
    endpoint.server_.reset(server, mg_stop);
    mg_server_port port{};
    mg_get_server_ports(server, 1, &port);
    endpoint.address_ = fmt::format("{}:{}", address.substr(0, address.rfind(':')), port.port);
    return endpoint;
}

} // namespace bulkhead::metrics
