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

using Json = nlohmann::ordered_json;
Json or_null(const std::string &text);              // null for empty text
void print_json(const Json &value, int indent = 2); // on one line with -1

using Rows = std::vector<std::vector<std::string>>;
std::string cell(const std::string &text); // quoted, or "-" for empty text
std::string user_name(uint32_t uid);       // quoted, or the number if it has none
void print_table(const Rows &rows);
void print_table(const Rows &rows, std::vector<size_t> &widths); // continues a table in the same columns

} // namespace bulkhead::cli
