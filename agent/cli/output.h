// Results go to stdout, and diagnostics to stderr.
#pragma once

#include "policy/result.h"

#include <nlohmann/json_fwd.hpp>

#include <vector>

namespace bulkhead::cli {

void notice(std::string_view message);

// Prints the error and returns `status`.
int report(const Error &error, int status);

void print_json(const nlohmann::ordered_json &value);
void print_table(const std::vector<std::vector<std::string>> &rows);

} // namespace bulkhead::cli
