#include "denials/filter.h"

#include "base/path.h"
#include "base/text.h"

#include <cstring>

namespace bulkhead::denials {

bool Filter::matches(const Denial &denial) const {
    const auto fits = [](const std::string &wanted, const std::string &value) {
        return wanted.empty() || wanted == value;
    };
    const auto lies_within = [&](const std::string &value) { return !value.empty() && is_within(value, path); };
    return fits(node, denial.node) && fits(owner_project, denial.owner_project) && fits(project, denial.project) &&
           fits(reason, denial.reason) && fits(job, denial.job) && fits(pod, denial.pod) &&
           fits(name_space, denial.name_space) && (id == 0 || id == denial.id) && fits(session, denial.session) &&
           (uid < 0 || uid == denial.uid) && denial.last_time >= since && denial.time <= until &&
           (path.empty() || lies_within(denial.path) || lies_within(denial.node_path));
}

Result<Time> parse_moment(std::string_view text) {
    if (const auto age = parse_duration(text)) {
        return now() - *age;
    }
    if (const auto time = parse_time(text)) {
        return *time;
    }
    for (const int days : {0, 1}) {
        const std::string day = format_local_time(now() - std::chrono::days(days)).substr(0, strlen("2030-01-31 "));
        if (const auto time = parse_time(day + std::string(trimmed(text))); time && *time <= now()) {
            return *time;
        }
    }
    return fail("{} is neither an age like 15m, 1h or 2d, nor a time like 14:00 or 2030-01-31 14:00", quote(text));
}

void Condition::add(std::string_view term, Value value) {
    sql += " AND " + fmt::format(fmt::runtime(term), bind(std::move(value)));
}

std::string Condition::bind(Value value) {
    values.push_back(std::move(value));
    return fmt::format("${}", values.size());
}

Condition equalities_of(const Filter &filter) {
    Condition condition;
    for (const auto &[column, value] : {std::pair{"node", &filter.node},
                                        {"project", &filter.project},
                                        {"owner_project", &filter.owner_project},
                                        {"reason", &filter.reason},
                                        {"job", &filter.job},
                                        {"pod", &filter.pod},
                                        {"namespace", &filter.name_space},
                                        {"session", &filter.session}}) {
        if (!value->empty()) {
            condition.add(fmt::format("{} = {{}}", column), *value);
        }
    }
    return condition;
}

Condition condition_of(const Filter &filter) {
    Condition condition = equalities_of(filter);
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
