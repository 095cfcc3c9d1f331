#include "denials/access.h"

#include "base/path.h"
#include "base/text.h"

namespace bulkhead::denials {
namespace {

// Each alternative can go by an index of its own.
std::string sql_for_path(const std::string &path, std::string_view key, Condition &condition) {
    const auto key_of = [&](std::string_view text) { return fmt::format(fmt::runtime(key), text); };
    const std::string beneath = child_of(path, "");
    const std::string own = condition.bind(path);
    const std::string first = condition.bind(beneath);
    const std::string end = condition.bind(beneath.substr(0, beneath.size() - 1) + "0"); // which follows '/'
    std::vector<std::string> above;
    std::vector<std::string> keys_above;
    for (std::string_view directory = parent_of(path); directory.size() > 1; directory = parent_of(directory)) {
        keys_above.push_back(key_of(above.emplace_back(condition.bind(std::string(directory)))));
    }
    std::vector<std::string> alternatives;
    for (const char *column : {"path", "new_path"}) {
        alternatives.push_back(fmt::format("{0} BETWEEN {1} AND {2} AND ({3} = {4} OR {3} >= {5} AND {3} < {6})",
                                           key_of(column), key_of(own), key_of(end), column, own, first, end));
        if (!above.empty()) {
            alternatives.push_back(fmt::format("{} IN ({}) AND {} IN ({}) AND new_path IS NOT NULL", key_of(column),
                                               joined(keys_above, ", "), column, joined(above, ", ")));
        }
    }
    return fmt::format(" AND (({}))", joined(alternatives, ") OR ("));
}

} // namespace

std::string access_columns() {
    std::string columns = "id, time, count, pid, uid, login_uid, partial";
    for (const auto &[name, member] : access_texts) {
        columns += fmt::format(", {}", name);
    }
    return columns;
}

Condition condition_of(const AccessFilter &filter, std::string_view key) {
    Condition condition = equalities_of(filter);
    condition.add("operation <> {}", lost_operation);
    if (!filter.access.empty()) {
        condition.add("access = {}", filter.access);
    }
    if (filter.uid >= 0) {
        condition.add("(uid = {0} OR login_uid = {0} AND login_uid <> uid)", filter.uid);
    }
    if (filter.since != Time()) {
        condition.add("time >= {}", filter.first_day());
    }
    if (filter.until != Time::max()) {
        condition.add("time <= {}", filter.until);
    }
    if (!filter.path.empty()) {
        condition.sql += sql_for_path(filter.path, key, condition);
    }
    return condition;
}

} // namespace bulkhead::denials
