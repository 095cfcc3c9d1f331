#include "cli/output.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/users.h"

#include <nlohmann/json.hpp>

#include <map>

namespace bulkhead::cli {

// A closed or full stderr is no reason to stop.
void notice(std::string_view message) {
    static_cast<void>(os::write_all(STDERR_FILENO, fmt::format("bulkhead: {}\n", message)));
}

int report(const Error &error, int status) {
    notice(error.message);
    return status;
}

Json or_null(const std::string &text) {
    return text.empty() ? Json() : Json(text);
}

void print_json(const Json &value, int indent) {
    fmt::print("{}\n", value.dump(indent, ' ', true, Json::error_handler_t::replace));
}

std::string cell(const std::string &text) {
    return text.empty() ? "-" : quote(text);
}

std::string user_name(uint32_t uid) {
    static std::map<uint32_t, std::string> names;
    const auto [known, is_new] = names.try_emplace(uid, std::to_string(uid));
    if (const std::string name = is_new ? os::find_user(known->second).value_or(os::User()).name : ""; !name.empty()) {
        known->second = quote(name);
    }
    return known->second;
}

void print_table(const Rows &rows) {
    std::vector<size_t> widths;
    print_table(rows, widths);
}

void print_table(const Rows &rows, std::vector<size_t> &widths) {
    constexpr size_t widest = 48; // one long path must not push every row out
    for (const auto &row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (size_t column = 0; column + 1 < row.size(); column++) {
            widths[column] = std::max(widths[column], std::min(row[column].size(), widest));
        }
    }
    for (const auto &row : rows) {
        for (size_t column = 0; column + 1 < row.size(); column++) {
            fmt::print("{:<{}}  ", row[column], widths[column]);
        }
        fmt::print("{}\n", row.back());
    }
}

} // namespace bulkhead::cli
