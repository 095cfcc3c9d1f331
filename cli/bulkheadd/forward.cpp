#include "cli/fleet_address.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "cli/services.h"
#include "denials/fleet/forwarder.h"
#include "denials/fleet/reader.h"
#include "denials/fleet/schema.h"
#include "http/metrics.h"

#include <csignal>
#include <thread>

namespace bulkhead::cli {
namespace {

using std::chrono::seconds;

Result<http::Server> serve_metrics(const std::string &address, const fleet::Forwarder &forwarder) {
    if (address.empty()) {
        return http::Server();
    }
    http::Listener listener = TRY(http::Listener::open(address));
    notice("metrics on " + listener.address);
    return http::serve_metrics(std::move(listener), [&](std::string_view path) {
        return path == "/metrics" ? http::Page{200, forwarder.metrics()} : http::Page{404, "see /metrics\n"};
    });
}

// Returns only for an address that can never work.
Error follow(fleet::Forwarder &forwarder) {
    constexpr seconds longest_rest(15);
    std::string last_error;
    for (seconds rest(1);; std::this_thread::sleep_for(rest)) {
        const auto sent = forwarder.catch_up();
        if (!sent && sent.error().code == EINVAL) {
            return sent.error();
        }
        const std::string error = sent ? "" : sent.error().message;
        if (std::exchange(last_error, error) != error) {
            notice(sent ? "forwarding again" : error + "; the rows wait in the store");
        }
        rest = sent ? seconds(1) : std::min(rest + seconds(1), longest_rest);
    }
}

} // namespace

int run_forward(const ForwardOptions &options) {
    const auto conninfo = options.database.conninfo();
    if (!conninfo) {
        return report(conninfo.error(), bad_input);
    }
    fleet::Forwarder forwarder(options.folders.state(), *conninfo, notice);
    if (options.once) {
        const auto sent = forwarder.catch_up();
        return sent ? success : report(sent.error(), sent.error().code == EINVAL ? bad_input : failure);
    }
    // As the first process of a container it would otherwise ignore these. It has nothing to finish.
    for (const int number : {SIGTERM, SIGINT}) {
        signal(number, [](int /*number*/) { _exit(success); });
    }
    const auto server = serve_metrics(options.metrics_address, forwarder);
    return server ? report(follow(forwarder), bad_input) : report(server.error(), failure);
}

Result<std::unique_ptr<fleet::Reader>> open_fleet(const std::string &conninfo) {
    return std::make_unique<fleet::DatabaseReader>(TRY(fleet::open_database(conninfo, fleet::Role::reader)));
}

} // namespace bulkhead::cli
