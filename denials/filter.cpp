#include "denials/filter.h"

#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "denials/denial_json.h"

namespace bulkhead::denials {

bool Filter::matches(const Denial &denial) const {
    const auto fits = [](const std::string &wanted, const std::string &value) {
        return wanted.empty() || wanted == value;
    };
    const auto lies_within = [&](const std::string &value) { return !value.empty() && is_within(value, path); };
    return fits(node, denial.node) && fits(project, denial.project) && fits(reason, denial.reason) &&
           fits(job, denial.job) && fits(pod, denial.pod) && fits(name_space, denial.name_space) &&
           (id == 0 || id == denial.id) && fits(session, denial.session) && (uid < 0 || uid == denial.uid) &&
           denial.last_time >= since && denial.time <= until &&
           (path.empty() || lies_within(denial.path) || lies_within(denial.node_path));
}

Result<Time> parse_moment(std::string_view text) {
    if (const auto age = parse_duration(text)) {
        return now() - *age;
    }
    if (const auto time = parse_time(text)) {
        return *time;
    }
    return fail("{} is neither an age like 15m, 1h or 2d, nor a time like 2030-01-31 14:00", quote(text));
}

} // namespace bulkhead::denials
