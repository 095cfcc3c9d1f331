// PostgreSQL's binary form of values. It passes bytes as they are, so nothing is ever quoted.
#pragma once

#include "denials/condition.h"

namespace bulkhead::fleet {

std::string as_bigint(int64_t number);
std::string as_timestamp(denials::Time time);
std::string as_boolean(bool value);
std::string as_parameter(const denials::Condition::Value &value);

// Each gives 0 for NULL.
int64_t number_in(std::string_view bytes); // a bigint or a boolean
denials::Time time_in(std::string_view bytes);

} // namespace bulkhead::fleet
