// The record of an allowed access to a recorded path, and which of them a query wants.
#pragma once

#include "denials/filter.h"

namespace bulkhead::denials {

inline constexpr uint32_t no_uid = UINT32_MAX;

// The operation of a row that stands for `count` accesses which have no record.
inline constexpr const char *lost_operation = "lost";

// It also stands for the repeats by its workload and user, until the end of its day in UTC.
struct Access {
    int64_t id = 0; // in its node's store
    Time time;
    std::string node, project, owner_project, operation, access, path, new_path, comm, exe, job, pod, session,
        name_space, container;
    bool partial = false;
    uint32_t pid = 0, uid = no_uid, login_uid = no_uid;
    int64_t count = 1;
    uint64_t cgroup = 0;
};

inline constexpr std::array<std::pair<const char *, std::string Access::*>, 14> access_texts = {
    {{"node", &Access::node},
     {"project", &Access::project},
     {"owner_project", &Access::owner_project},
     {"operation", &Access::operation},
     {"access", &Access::access},
     {"path", &Access::path},
     {"new_path", &Access::new_path},
     {"comm", &Access::comm},
     {"exe", &Access::exe},
     {"job", &Access::job},
     {"pod", &Access::pod},
     {"session", &Access::session},
     {"namespace", &Access::name_space},
     {"container", &Access::container}}};

// Of a node's table and the fleet's alike: these numbers, and then the texts, of which an empty one is NULL.
std::string access_columns();
inline constexpr size_t access_numbers = 7;

// `uid` matches the login uid too. `path` also matches the renames of the directories that hold it.
struct AccessFilter : Filter {
    std::string access;

    [[nodiscard]] Time first_day() const { return floor<std::chrono::days>(since); }
};

// `key` is the expression by which the database indexes a path, with {} for the path.
Condition condition_of(const AccessFilter &filter, std::string_view key);

// Why an answer may lack records.
struct Gaps {
    int64_t lost = 0;   // from the start of the period on
    Time removed_until; // a limit of size has removed records up to this time
};

} // namespace bulkhead::denials
