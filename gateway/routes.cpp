#include "gateway/routes.h"

#include "base/storage.h"
#include "base/text.h"
#include "gateway/caller.h"
#include "gateway/files.h"
#include "gateway/trees.h"
#include "policy/format/objects.h"

#include <nettle/memops.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

namespace bulkhead::gateway {
namespace {

using policy::Action;

std::string value_of(const Fields &fields, const std::string &name) {
    const auto found = fields.find(name);
    return found == fields.end() ? "" : found->second;
}

// The steps of one request, in the order of answer().
struct Exchange {
    Gateway &gateway;
    Connection &connection;
    const Request &request;
    const Result<control::CallerInfo> &caller;
    Attempt attempt;
    std::set<std::string> claims;

    Checked<void> route() {
        const std::string path = request.path.substr(request.path.starts_with("/api/") ? 4 : 0);
        const size_t raw = path.starts_with("/p/") ? path.find('/', 3) : std::string::npos;
        if (raw != std::string::npos && path.compare(raw, 5, "/raw/") == 0) {
            claims.insert(path.substr(3, raw - 3));
            attempt = {"raw", "", path.substr(raw + 4)};
        } else if (path.starts_with("/files/") && std::ranges::count(file_routes, path.substr(7)) != 0) {
            attempt = {
                path.substr(7), "",
                value_of(request.query, path == "/files/tree" && request.query.contains("root") ? "root" : "path")};
        } else if (path == "/v1/authorize") {
            attempt = {"authorize", "", subject_to_authorize()};
        } else {
            return refuse(404, "no_such_route");
        }
        // A proxy in front might read the other one.
        if (std::ranges::adjacent_find(request.query, {}, &Fields::value_type::first) != request.query.end()) {
            return refuse(400, "bad_request", "a parameter is repeated");
        }
        return {};
    }

    // A proxy passes its request's URI as it came. It ends where the proxy would end it.
    [[nodiscard]] std::string subject_to_authorize() const {
        const auto uri_in = [&](const char *header) {
            const std::string uri = value_of(request.headers, header);
            return percent_decoded(uri.substr(0, uri.find_first_of("?#")));
        };
        if (request.query.contains("key")) {
            const std::string bucket = value_of(request.query, "bucket");
            return bucket.empty() ? value_of(request.query, "key")
                                  : fmt::format("s3://{}/{}", bucket, value_of(request.query, "key"));
        }
        if (request.query.contains("path")) {
            return value_of(request.query, "path");
        }
        return value_of(request.query, "uri") == "object" ? "s3:/" + uri_in("x-original-uri")
                                                          : uri_in("x-original-uri");
    }

    [[nodiscard]] bool has_token() const {
        const std::string given = value_of(request.headers, "authorization");
        const std::string &token = gateway.options.token;
        return token.empty() || (given.size() == token.size() + 7 && strncasecmp(given.c_str(), "bearer ", 7) == 0 &&
                                 memeql_sec(given.data() + 7, token.data(), token.size()) != 0);
    }

    Checked<void> find_project() {
        claims.insert(value_of(request.query, "project_id"));
        for (auto [header, end] = request.headers.equal_range(gateway.options.project_header); header != end;
             ++header) {
            claims.insert(header->second);
        }
        claims.erase("");
        if (!caller) {
            return refuse(503, "caller_unknown", caller.error().message);
        }
        if (!caller->is_confined && !has_token()) {
            return refuse(401, "bad_token");
        }
        attempt.project = caller->is_confined || claims.size() != 1 ? caller->project : *claims.begin();
        if (claims.size() > 1 && !caller->is_confined) {
            return refuse(403, "conflicting_projects");
        }
        if (std::ranges::any_of(claims, [&](const std::string &claim) { return claim != attempt.project; })) {
            return refuse(403, "project_mismatch");
        }
        return attempt.project.empty() ? refuse(403, "no_project") : Checked<void>();
    }

    Checked<void> authorize(const Access &access) {
        const std::string wanted = value_of(request.query, "access");
        if (!wanted.empty() && wanted != "read" && wanted != "write") {
            return refuse(400, "bad_request", "access is read or write");
        }
        if (request.query.contains("key") || attempt.path.starts_with(policy::object_scheme)) {
            return access.check_object(attempt.path);
        }
        // Whoever serves the file has no view, and may resolve `..` after a symlink, where the gateway does so before.
        const auto place =
            access.place_of(attempt.path, wanted == "write" ? Action::write : Action::read, false, false);
        if (place && std::ranges::count(split(attempt.path, '/'), "..") != 0) {
            return refuse(403, "dot_segment");
        }
        const auto opened = place.and_then([&](const std::string &path) { return access.open(path); });
        return opened || (place && (opened.error().status == 404 || opened.error().reason == "not_a_file"))
                   ? Checked<void>()
                   : tl::unexpected(opened.error());
    }

    Checked<void> send(const Access &access, const Opened &opened) {
        const std::string &route = attempt.route;
        const bool is_directory = S_ISDIR(opened.status.stx_mode);
        if (route == "archive") {
            send_archive(connection, access, opened);
        } else if (is_directory != (route == "list" || route == "tree")) {
            return refuse(400, is_directory ? "not_a_file" : "not_a_directory");
        } else if (is_directory) {
            const std::string path = std::filesystem::path("/" + attempt.path).lexically_normal();
            send_tree(connection, access, opened, "/" + joined(split(path, '/'), "/"),
                      route == "list" ? 1 : max_tree_depth);
        } else {
            send_file(connection, request, opened, route == "raw");
        }
        return {};
    }

    Checked<void> answer() {
        if (const auto found = route().and_then([&] { return find_project(); }); !found) {
            return found;
        }
        const auto snapshot = gateway.snapshots.current();
        if (!snapshot) {
            return refuse(500, "unreadable", snapshot.error().message);
        }
        if (!snapshot->taken->config.projects.contains(attempt.project)) {
            return refuse(403, "unknown_project");
        }
        if (attempt.path.empty()) {
            return refuse(400, "bad_request", "the path is missing");
        }
        // Or the requests of one project, whose storage hangs, would take all of a proxy's connections.
        const size_t quota = (snapshot->taken->config.settings.quotas.connections + 1) / 2;
        const auto share = gateway.requests.take(attempt.project, quota);
        if (!share) {
            return refuse(
                429, "quota",
                fmt::format("the project has {} requests in progress, half of quotas.connections in agent.yaml",
                            quota));
        }
        const Access access(gateway.options.root, *snapshot, attempt.project, *caller);
        if (attempt.route == "authorize") {
            return authorize(access).map([&] { connection.start(204, {}, 0); });
        }
        return access.place_of(attempt.path, Action::read, attempt.route != "read" && attempt.route != "raw")
            .and_then([&](const std::string &place) { return access.open(place); })
            .and_then([&](const Opened &opened) { return send(access, opened); });
    }
};

// Storage that hangs costs only its own projects, so it is no reason to send the others away.
Result<> check_health(Gateway &gateway) {
    TRY(gateway.snapshots.current());
    const auto root = check_root(gateway.options.root);
    return root || root.error().code == ETIMEDOUT ? check_agent() : root;
}

void send_text(Connection &connection, int status, const std::string &text) {
    connection.start(status, {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}}, text.size());
    connection.write(text);
    connection.finish();
}

} // namespace

Result<> check_root(const std::string &root) {
    return os::watched([&] {
        return os::on_storage(root, os::Touch::contents, [](const std::string &path) -> Result<> {
            return access((path + "/.").c_str(), F_OK) == 0 ? Result<>() : fail_errno("cannot open {}", inert(path));
        });
    });
}

void serve(Gateway &gateway, Connection &connection) {
    while (const auto request = connection.next_request()) {
        if (request->method != "GET" && request->method != "HEAD") {
            connection.reply(405, {{"error", "method_not_allowed"}}, {{"Allow", "GET, HEAD"}});
        } else if (request->path == "/metrics") {
            send_text(connection, 200, gateway.refusals.metrics());
        } else if (request->path == "/healthz") {
            const auto healthy = check_health(gateway);
            send_text(connection, healthy ? 200 : 503, healthy ? "serving\n" : healthy.error().message + "\n");
        } else {
            const auto caller = identify_caller(connection.fd()); // each time: its cgroup may have been bound since
            Exchange exchange{gateway, connection, *request, caller};
            if (const auto answered = exchange.answer(); !answered) {
                gateway.refusals.answer(connection, exchange.attempt, answered.error());
            }
        }
    }
}

} // namespace bulkhead::gateway
