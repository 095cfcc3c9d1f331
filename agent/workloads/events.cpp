#include "agent/workloads/events.h"

#include "base/text.h"
#include "policy/decision/neighbours.h"

#include <algorithm>
#include <cstring>

namespace bulkhead::daemon {
namespace {

using namespace denials;

std::string path_from(std::string_view names) {
    auto components = split(names, '\0');
    std::ranges::reverse(components);
    return "/" + joined(components, "/");
}

std::string access_of(unsigned need) {
    for (const auto &[right, name] :
         {std::pair{BH_CONNECT, "connect"}, {BH_WRITE, "write"}, {BH_EXECUTE, "execute"}, {BH_READ, "read"}}) {
        if ((need & right) != 0) {
            return name;
        }
    }
    return "";
}

} // namespace

denials::Denial decode_event(const bh_event &event, std::string_view texts, const maps::Registry &registry) {
    const Time time = time_since_boot(event.boot_ns);
    const auto workload = registry.workload(event.cgroup);
    Denial denial{.time = time,
                  .last_time = time,
                  .node = node_name(),
                  .project = registry.project(event.project),
                  .owner_project = registry.project(event.owner),
                  .reason = std::string(policy::reason_name(event.reason)),
                  .operation = std::string(operation_name(event.operation)),
                  .access = access_of(event.need),
                  .layer = (event.flags & BH_EVENT_LANDLOCK) != 0 ? "landlock" : "bpf",
                  .rule = registry.rule(event),
                  .comm = std::string(event.comm, strnlen(event.comm, sizeof(event.comm))),
                  .job = workload->job,
                  .pod = workload->pod,
                  .session = workload->session,
                  .name_space = workload->name_space,
                  .container = workload->container,
                  .enforced = (event.flags & BH_EVENT_AUDITED) == 0,
                  .pid = event.pid,
                  .uid = event.uid,
                  .cgroup = event.cgroup};
    if (event.object == BH_ENDPOINT) {
        bh_endpoint to{};
        texts.copy(reinterpret_cast<char *>(&to), sizeof(to));
        denial.path = policy::address_text({{std::to_array(to.address.bytes)}, to.port});
    } else if (event.object == BH_PATH) {
        const std::string_view names = texts.substr(0, event.path_end);
        const size_t gap = names.starts_with('\0') ? 0 : names.find(std::string_view("\0\0", 2)); // an empty name
        denial.path = path_from(names.substr(0, gap));
        const std::string inside = denial.path;
        denial.partial = (event.flags & BH_EVENT_PARTIAL) != 0;
        const std::string_view rest = texts.substr(event.path_end, event.rest_end - event.path_end);
        for (const auto &name : split(rest.substr(0, rest.find('\0')), '/')) {
            denial.path = name == "." ? denial.path : child_of(denial.path, name);
        }
        if (gap != std::string_view::npos) {
            denial.node_path = rebased(denial.path, inside, path_from(names.substr(gap)));
        }
    }
    if (event.exe_end > event.rest_end) {
        denial.exe = path_from(texts.substr(event.rest_end, event.exe_end - event.rest_end));
    }
    return denial;
}

denials::Access access_by(uint64_t cgroup, const maps::Registry &registry) {
    const auto workload = registry.workload(cgroup);
    return {.node = node_name(),
            .job = workload->job,
            .pod = workload->pod,
            .session = workload->session,
            .name_space = workload->name_space,
            .container = workload->container,
            .cgroup = cgroup};
}

void decode_access(const bh_access &event, std::string_view texts, const maps::Registry &registry,
                   std::vector<denials::Access> &records) {
    Access record = access_by(event.cgroup, registry);
    record.time = Time(std::chrono::microseconds(event.time_ns / 1000));
    record.project = registry.project(event.project);
    record.operation = operation_name(event.operation);
    record.comm = std::string(event.comm, strnlen(event.comm, sizeof(event.comm)));
    record.pid = event.pid;
    record.uid = event.uid;
    record.login_uid = event.login_uid;
    const bool has_two_names = event.operation == BH_OP_RENAME || event.operation == BH_OP_LINK;
    size_t start = 0;
    std::set<std::string> owners; // each has a record of its own
    for (const bh_access_name &name : std::span(event.names, has_two_names ? 2 : 1)) {
        std::string path = path_from(texts.substr(start, name.end - start));
        const site::Recorded top = name.recorded != 0 ? registry.recorded(name.recorded) : site::Recorded();
        // The path may have left the configuration while no agent ran.
        record.partial |= name.is_complete == 0 || (name.is_relative != 0 && top.path.empty());
        owners.merge(name.recorded != 0 ? std::set{top.project} : registry.projects_recording_within(path));
        (&name == event.names ? record.path : record.new_path) =
            name.is_relative != 0 && !top.path.empty() ? rebased(path, "/", top.path) : std::move(path);
        start = name.end;
    }
    if (event.exe_end > event.names[1].end) {
        record.exe = path_from(texts.substr(event.names[1].end, event.exe_end - event.names[1].end));
    }
    const unsigned rights = (event.need & BH_EXECUTE) != 0 ? unsigned{BH_EXECUTE} : event.need;
    for (const std::string &owner : owners.empty() ? std::set<std::string>{""} : owners) {
        record.owner_project = owner;
        for (const unsigned right : {BH_READ, BH_WRITE, BH_EXECUTE}) {
            if ((rights & right) != 0) {
                records.emplace_back(record).access = access_of(right);
            }
        }
    }
}

} // namespace bulkhead::daemon
