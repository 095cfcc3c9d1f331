// One denial, or a run of equal ones, and its form as a line of the log.
#pragma once

#include "base/result.h"

#include <array>
#include <chrono>
#include <optional>
#include <span>

namespace bulkhead::denials {

using Time = std::chrono::sys_time<std::chrono::microseconds>;

inline constexpr auto fold_window = std::chrono::minutes(1); // in which a store takes repeats for one row

// Empty text, and an id of 0, are written as null.
struct Denial {
    int64_t id = 0; // in its node's store
    Time time, last_time;
    std::string node, project, owner_project, reason, operation, access, path, layer, rule, comm, exe, job, pod,
        session, name_space, container, node_path;
    bool partial = false;
    bool enforced = true;
    uint32_t pid = 0, uid = 0;
    int64_t count = 1;
    uint64_t cgroup = 0;

    [[nodiscard]] const std::string &path_for_rules() const { return node_path.empty() ? path : node_path; }
};

inline constexpr std::array<std::pair<const char *, std::string Denial::*>, 17> text_fields = {
    {{"node", &Denial::node},
     {"project", &Denial::project},
     {"owner_project", &Denial::owner_project},
     {"reason", &Denial::reason},
     {"operation", &Denial::operation},
     {"access", &Denial::access},
     {"path", &Denial::path},
     {"layer", &Denial::layer},
     {"rule", &Denial::rule},
     {"comm", &Denial::comm},
     {"exe", &Denial::exe},
     {"job", &Denial::job},
     {"pod", &Denial::pod},
     {"session", &Denial::session},
     {"namespace", &Denial::name_space},
     {"container", &Denial::container},
     {"node_path", &Denial::node_path}}};

// Returns how many it wrote.
using Log = std::function<size_t(std::span<const Denial>)>;

std::string_view operation_name(unsigned operation);

// Whether what was refused is a change of the directory that holds the path.
bool changes_directory(const Denial &denial);

std::string node_name();
Time now();
Time time_since_boot(uint64_t nanoseconds);

// Valid JSON in ASCII, whatever bytes the names hold. Ends in a newline.
std::string json_line(const Denial &denial);

// Skips what a log collector has put before the object. None if the line is not a denial.
std::optional<Denial> parse_json_line(std::string_view line);

std::string format_time(Time time);       // RFC 3339, in UTC
std::string format_local_time(Time time); // like 2030-01-31 14:00:00

// RFC 3339, or its leading part down to the date. Without a zone it is local time.
std::optional<Time> parse_time(std::string_view text);

} // namespace bulkhead::denials
