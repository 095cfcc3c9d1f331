#include "denials/condition.h"

#include "base/path.h"

namespace bulkhead::denials {

void Condition::add(std::string_view term, Value value) {
    values.push_back(std::move(value));
    sql += " AND " + fmt::format(fmt::runtime(term), fmt::format("${}", values.size()));
}

Condition condition_of(const Filter &filter) {
    Condition condition;
    for (const auto &[column, value] : {std::pair{"node", &filter.node},
                                        {"project", &filter.project},
                                        {"reason", &filter.reason},
                                        {"job", &filter.job},
                                        {"pod", &filter.pod},
                                        {"namespace", &filter.name_space},
                                        {"session", &filter.session}}) {
        if (!value->empty()) {
            condition.add(fmt::format("{} = {{}}", column), *value);
        }
    }
    if (filter.id != 0) {
        condition.add("id = {}", filter.id);
    }
    if (filter.uid >= 0) {
        condition.add("uid = {}", filter.uid);
    }
    if (filter.since != Time()) {
        condition.add("time >= {}", filter.since - fold_window); // for the index
        condition.add("last_time >= {}", filter.since);
    }
    if (filter.until != Time::max()) {
        condition.add("time <= {}", filter.until);
    }
    if (!filter.path.empty()) { // both compare bytes, and '0' follows '/'
        const std::string beneath = child_of(filter.path, "");
        const size_t first = condition.values.size() + 1;
        condition.values.insert(condition.values.end(),
                                {filter.path, beneath, beneath.substr(0, beneath.size() - 1) + "0"});
        const auto within = [&](const char *column) {
            return fmt::format("{0} = ${1} OR {0} >= ${2} AND {0} < ${3}", column, first, first + 1, first + 2);
        };
        condition.sql += fmt::format(" AND ({} OR {})", within("path"), within("node_path"));
    }
    return condition;
}

} // namespace bulkhead::denials
