#include "cluster/denial_events.h"

#include "api/client.h"
#include "base/text.h"
#include "denials/store.h"

namespace bulkhead::cluster {

std::string event_message(const denials::Denial &first, int64_t count) {
    constexpr size_t longest_path = 512;
    const bool is_own =
        first.reason != "cross_project" && (first.owner_project.empty() || first.owner_project == first.project);
    const std::string object =
        is_own && !first.path.empty() ? quote(first.path.substr(0, longest_path)) : "something outside its project";
    return fmt::format("{} by {} in container {} was denied for {}{}{}", first.operation, quote(first.comm),
                       quote(first.container), object, is_own ? ": " + first.reason : "",
                       count > 1 ? fmt::format(", and {} more calls were denied", count - 1) : "");
}

Result<> DenialEvents::read_new() {
    constexpr int64_t rows_per_call = 5000;
    const int64_t after = reached_ ? *reached_ : TRY(denials::first_stored_id(store_, start_)) - 1;
    const auto add = [&](denials::Denial denial) {
        if (!denial.pod.empty() && denial.enforced) {
            Pod &pod = pods_[denial.name_space + "/" + denial.pod];
            if (std::exchange(pod.count, pod.count + denial.count) == 0) {
                pod.first = std::move(denial);
            }
        }
    };
    reached_.reset(); // after an error it may be a new store
    reached_ = TRY(denials::read_store(store_, {}, {after, after + rows_per_call}, add));
    return {};
}

Result<> DenialEvents::send(ApiServer &server) {
    if (access(store_.c_str(), F_OK) != 0) { // the agent has yet to make it
        return {};
    }
    TRY(read_new());
    const auto now = std::chrono::steady_clock::now();
    std::erase_if(pods_, [&](const auto &each) { return each.second.count == 0 && now >= each.second.quiet_until; });
    std::optional<api::PodList> running;
    for (auto &[key, pod] : pods_) {
        if (now < pod.quiet_until || !rate_limit_.take()) {
            continue;
        }
        pod.quiet_until = now + std::chrono::minutes(1);
        if (!running) {
            running = api::ask(api::PodsRequest()).value_or(api::PodList());
        }
        const denials::Denial &first = pod.first;
        const Json object = {{"apiVersion", "v1"},
                             {"kind", "Pod"},
                             {"namespace", first.name_space},
                             {"name", first.pod},
                             {"uid", running->uids[key]}};
        TRY(server.create(fmt::format("/api/v1/namespaces/{}/events", ApiServer::escaped(first.name_space)),
                          {{"metadata", {{"generateName", "bulkhead-"}}},
                           {"involvedObject", object},
                           {"type", "Warning"},
                           {"reason", "AccessDenied"},
                           {"message", event_message(first, std::exchange(pod.count, 0))},
                           {"source", {{"component", "bulkhead"}, {"host", node_}}},
                           {"firstTimestamp", current_time()},
                           {"lastTimestamp", current_time()},
                           {"count", 1}}));
    }
    return {};
}

} // namespace bulkhead::cluster
