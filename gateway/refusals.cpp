#include "gateway/refusals.h"

#include "denials/denial.h"
#include "gateway/names_in_text.h"
#include "http/metrics.h"

#include <nlohmann/json.hpp>

namespace bulkhead::gateway {
namespace {

using nlohmann::json;

json or_null(const std::string &text) {
    return text.empty() ? json() : json(text);
}

} // namespace

// Each route is there from the start, so that its first refusal is an increase.
Refusals::Refusals(std::function<void(std::string_view)> log)
    : log_(std::move(log)), counts_{{{"authorize", "project_mismatch"}, 0}} {
    for (const char *route : file_routes) {
        counts_[{route, "project_mismatch"}] = 0;
    }
}

http::Response json_response(unsigned status, const json &body, http::Fields headers) {
    headers.emplace("Content-Type", "application/json");
    return {status, std::move(headers), json_text(body) + "\n"};
}

void Refusals::record(const Attempt &attempt, const Refusal &refusal) {
    if (refusal.status == 401 || refusal.status == 403 || refusal.status == 503) {
        const std::scoped_lock lock(mutex_);
        counts_[{attempt.route, refusal.reason}]++;
        log_(json_text({{"time", denials::format_time(denials::now())},
                        {"caller_project", or_null(attempt.project)},
                        {"path_project", or_null(refusal.path_project)},
                        {"requested_path", or_null(attempt.path)},
                        {"route", attempt.route},
                        {"refusal_reason", refusal.reason}}) +
             "\n");
    }
}

http::Response Refusals::answer(const Attempt &attempt, const Refusal &refusal) {
    json body = {{"error", refusal.reason}};
    if (refusal.status == 403) {
        body.update({{"path_project", or_null(refusal.path_project)}, {"caller_project", or_null(attempt.project)}});
    }
    if (!refusal.detail.empty()) {
        body["detail"] = refusal.detail;
    }
    record(attempt, refusal);
    return json_response(refusal.status, body,
                         refusal.status == 401 ? http::Fields{{"WWW-Authenticate", "Bearer"}} : http::Fields());
}

std::string Refusals::metrics() const {
    http::Metrics page;
    page.counter("cross_project_access_denied_total", "Requests that the gateway refused.");
    const std::scoped_lock lock(mutex_);
    for (const auto &[labels, count] : counts_) {
        page.add(count, {{"route", labels.first}, {"reason", labels.second}});
    }
    return page.text();
}

} // namespace bulkhead::gateway
