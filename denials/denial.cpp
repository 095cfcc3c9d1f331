#include "denials/denial.h"

#include "base/text.h"
#include "bpf/shared.h"
#include "policy/decision/inquiry.h"

#include <algorithm>
#include <cstring>
#include <fmt/chrono.h>
#include <nlohmann/json.hpp>
#include <sys/utsname.h>

namespace bulkhead::denials {
namespace {

constexpr std::array operations = {
    "traverse", "open",     "exec",    "mmap",  "mknod",  "mkdir",    "unlink",   "rmdir", "symlink",  "link",
    "rename",   "truncate", "chmod",   "chown", "utimes", "setxattr", "getxattr", "stat",  "readlink", "watch",
    "ioctl",    "receive",  "connect", "mount", "ptrace", "clone",    "signal",   "bpf",   "io_uring", "ipc"};
static_assert(operations.size() == BH_OPERATIONS);

} // namespace

// Asked once, or a host that is renamed would give its rows and its reports to two nodes of the fleet.
std::string node_name() {
    static const std::string first = [] {
        utsname names{};
        uname(&names);
        return std::string(names.nodename);
    }();
    return first;
}

std::string_view operation_name(unsigned operation) {
    return operation < operations.size() ? operations.at(operation) : "unknown";
}

bool changes_directory(const Denial &denial) {
    return denial.access == "write" &&
           std::ranges::any_of(
               std::array{BH_OP_MKNOD, BH_OP_MKDIR, BH_OP_UNLINK, BH_OP_RMDIR, BH_OP_SYMLINK, BH_OP_LINK, BH_OP_RENAME},
               [&](unsigned operation) { return denial.operation == operation_name(operation); });
}

Time now() {
    return floor<std::chrono::microseconds>(std::chrono::system_clock::now());
}

Time time_since_boot(uint64_t nanoseconds) {
    timespec uptime{};
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    return now() - std::chrono::seconds(uptime.tv_sec) +
           std::chrono::microseconds((static_cast<int64_t>(nanoseconds) - uptime.tv_nsec) / 1000);
}

using namespace std::chrono;

std::string format_time(Time time) {
    const auto whole = floor<seconds>(time);
    return fmt::format("{:%FT%T}.{:06}Z", fmt::gmtime(whole.time_since_epoch().count()), (time - whole).count());
}

std::string format_local_time(Time time) {
    return fmt::format("{:%F %T}", fmt::localtime(floor<seconds>(time).time_since_epoch().count()));
}

std::optional<Time> parse_time(std::string_view text) {
    const std::string copy(trimmed(text));
    tm parts{.tm_isdst = -1};
    const char *rest = strptime(copy.c_str(), "%Y-%m-%d", &parts);
    if (rest != nullptr && (*rest == 'T' || *rest == ' ')) {
        rest = strptime(rest + 1, "%H:%M", &parts);
        rest = rest != nullptr && *rest == ':' ? strptime(rest + 1, "%S", &parts) : rest;
    }
    if (rest == nullptr || !(year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday).ok()) {
        return std::nullopt;
    }
    microseconds fraction{};
    if (*rest == '.') {
        for (int scale = 100'000; std::isdigit(static_cast<unsigned char>(*++rest)) != 0; scale /= 10) {
            fraction += microseconds((*rest - '0') * scale);
        }
    }
    if (*rest == '\0') {
        return Time(seconds(mktime(&parts))) + fraction;
    }
    rest = strptime(rest, "%z", &parts);
    const seconds offset(parts.tm_gmtoff);
    return rest != nullptr && *rest == '\0' ? std::optional(Time(seconds(timegm(&parts))) - offset + fraction)
                                            : std::nullopt;
}

std::string json_line(const Denial &denial) {
    using Json = nlohmann::ordered_json;
    Json line = {{"id", denial.id != 0 ? Json(denial.id) : Json()}, {"time", format_time(denial.time)}};
    for (const auto &[name, member] : text_fields) {
        line[name] = (denial.*member).empty() ? Json() : Json(denial.*member);
    }
    line["partial"] = denial.partial;
    line["enforced"] = denial.enforced;
    line["pid"] = denial.pid;
    line["uid"] = denial.uid;
    line["count"] = denial.count;
    line["last_time"] = format_time(denial.last_time);
    return line.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

std::optional<Denial> parse_json_line(std::string_view line) {
    using Json = nlohmann::json;
    try {
        const Json object = Json::parse(line.substr(std::min(line.find('{'), line.size())));
        const auto value_of = [&]<typename T>(const char *name, const T &fallback) {
            return object.contains(name) && !object[name].is_null() && !object[name].is_number_float()
                       ? object[name].get<T>()
                       : fallback;
        };
        Denial denial{.id = value_of("id", int64_t{0}),
                      .time = parse_time(object.at("time").get<std::string>()).value()};
        denial.last_time = parse_time(value_of("last_time", std::string())).value_or(denial.time);
        for (const auto &[name, member] : text_fields) {
            denial.*member = value_of(name, std::string());
        }
        if (const std::string reason = value_of("refusal_reason", std::string()); !reason.empty()) { // a gateway's
            denial.layer = "gateway";
            denial.reason = reason == "project_mismatch" ? "cross_project" : reason;
            denial.project = value_of("caller_project", std::string());
            denial.owner_project = value_of("path_project", std::string());
            denial.path = value_of("requested_path", std::string());
            denial.operation = value_of("route", std::string());
        }
        denial.partial = value_of("partial", false);
        denial.enforced = value_of("enforced", true);
        denial.pid = value_of("pid", 0U);
        denial.uid = value_of("uid", 0U);
        denial.cgroup = value_of("cgroup", uint64_t{0});
        denial.count = value_of("count", 1U);
        return denial.reason.empty() ? std::nullopt : std::optional(std::move(denial));
    } catch (const std::exception &) {
        return std::nullopt;
    }
}

} // namespace bulkhead::denials
