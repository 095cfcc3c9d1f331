// Which denials a query wants.
#pragma once

#include "base/result.h"
#include "denials/denial.h"

namespace bulkhead::denials {

// Empty text and 0 match everything.
struct Filter {
    std::string project, reason, path, job, pod, name_space, session, node;
    int64_t uid = -1; // any
    int64_t id = 0;
    Time since;
    Time until = Time::max();

    [[nodiscard]] bool matches(const Denial &denial) const;
};

// A time, or a length of time before now.
Result<Time> parse_moment(std::string_view text);

} // namespace bulkhead::denials
