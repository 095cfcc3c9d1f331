// Results go to stdout, and diagnostics to stderr.
#pragma once

#include "base/result.h"
#include "cli/command.h"

#include <nlohmann/json_fwd.hpp>

#include <vector>

namespace bulkhead::cli {

void notice(std::string_view message);

// Prints the error and returns `status`.
int report(const Error &error, int status);

// For a command that prints nothing else: 0, or 1 after the error.
template <typename T> int status_of(const Result<T> &result) {
    return result ? success : report(result.error(), failure);
}

void print_json(const nlohmann::ordered_json &value);

using Rows = std::vector<std::vector<std::string>>;
void print_table(const Rows &rows);
void print_table(const Rows &rows, std::vector<size_t> &widths); // goes on under the last part's columns

} // namespace bulkhead::cli
