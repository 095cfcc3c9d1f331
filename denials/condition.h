// A filter as SQL, for a node's store and for the fleet's alike.
#pragma once

#include "denials/filter.h"

#include <variant>

namespace bulkhead::denials {

struct Condition {
    using Value = std::variant<int64_t, std::string, Time>;

    std::string sql = "true";
    std::vector<Value> values; // for $1, $2 and so on

    // `term` has {} where the value belongs.
    void add(std::string_view term, Value value);
};

Condition condition_of(const Filter &filter);

} // namespace bulkhead::denials
