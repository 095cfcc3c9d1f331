#include "agent/audit/denial.h"

#include "policy/path.h"
#include "policy/text.h"

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>

namespace bulkhead::audit {
namespace {

using std::chrono::system_clock;

std::string path_from(std::string_view names) {
    auto components = split(names, '\0');
    std::ranges::reverse(components);
    return "/" + joined(components, "/");
}

system_clock::time_point wall_time(uint64_t boot_ns) {
    timespec now{};
    clock_gettime(CLOCK_BOOTTIME, &now);
    return system_clock::now() - std::chrono::seconds(now.tv_sec) - std::chrono::nanoseconds(now.tv_nsec) +
           std::chrono::nanoseconds(boot_ns);
}

std::string node_name() {
    utsname names{};
    uname(&names);
    return names.nodename;
}

} // namespace

Denial decode(const bh_event &event, std::string_view texts, const Labels &labels) {
    Denial denial{.time = wall_time(event.boot_ns),
                  .node = node_name(),
                  .project = labels.project(event.project),
                  .owner_project = labels.project(event.owner),
                  .reason = reason_name(event.reason),
                  .operation = operation_name(event.operation),
                  .layer = (event.flags & BH_EVENT_LANDLOCK) != 0 ? "landlock" : "bpf",
                  .enforced = (event.flags & BH_EVENT_AUDITED) == 0,
                  .rule = labels.rule(event),
                  .pid = event.pid,
                  .uid = event.uid,
                  .comm = std::string(event.comm, strnlen(event.comm, sizeof(event.comm))),
                  .session = labels.session(event.cgroup)};
    if (event.has_path != 0) {
        denial.path = path_from(texts.substr(0, event.path_end));
        denial.partial = (event.flags & BH_EVENT_PARTIAL) != 0;
        const std::string_view rest = texts.substr(event.path_end, event.rest_end - event.path_end);
        for (const auto &name : split(rest.substr(0, rest.find('\0')), '/')) {
            denial.path = name == "." ? denial.path : policy::child_of(denial.path, name);
        }
    }
    if (event.exe_end > event.rest_end) {
        denial.exe = path_from(texts.substr(event.rest_end, event.exe_end - event.rest_end));
    }
    return denial;
}

std::string json_line(const Denial &denial) {
    using Json = nlohmann::ordered_json;
    const auto or_null = [](const std::string &text) { return text.empty() ? Json() : Json(text); };
    const auto microseconds = std::chrono::duration_cast<std::chrono::microseconds>(denial.time.time_since_epoch());
    const Json line = {
        {"time", fmt::format("{:%FT%T}.{:06}Z", fmt::gmtime(system_clock::to_time_t(denial.time)),
                             microseconds.count() % 1'000'000)},
        {"node", denial.node},
        {"project", or_null(denial.project)},
        {"owner_project", or_null(denial.owner_project)},
        {"reason", denial.reason},
        {"operation", denial.operation},
        {"path", or_null(denial.path)},
        {"partial", denial.partial},
        {"enforced", denial.enforced},
        {"layer", denial.layer},
        {"rule", or_null(denial.rule)},
        {"pid", denial.pid},
        {"uid", denial.uid},
        {"comm", denial.comm},
        {"exe", or_null(denial.exe)},
        {"session", or_null(denial.session)},
        {"count", 1},
    };
    return line.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

} // namespace bulkhead::audit
