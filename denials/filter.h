// Which denials a query wants, as a test and as SQL for a node's store and the fleet's alike.
#pragma once

#include "base/result.h"
#include "denials/denial.h"

#include <variant>

namespace bulkhead::denials {

// Empty text and 0 match everything.
struct Filter {
    std::string project, reason, path, job, pod, name_space, session, node, owner_project;
    int64_t uid = -1; // any
    int64_t id = 0;
    Time since;
    Time until = Time::max();

    [[nodiscard]] bool matches(const Denial &denial) const;
};

// A time, or a length of time before now. A time of day is the latest such that has passed.
Result<Time> parse_moment(std::string_view text);

struct Condition {
    using Value = std::variant<int64_t, std::string, Time>;

    std::string sql = "true";
    std::vector<Value> values; // for $1, $2 and so on

    // `term` has {} where the value belongs.
    void add(std::string_view term, Value value);
    std::string bind(Value value); // returns its placeholder
};

Condition equalities_of(const Filter &filter); // of its names
Condition condition_of(const Filter &filter);

} // namespace bulkhead::denials
