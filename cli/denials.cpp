#include "agent/audit/denial_json.h"
#include "base/text.h"
#include "cli/denial_source.h"
#include "cli/output.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <thread>

namespace bulkhead::cli {
namespace {

using audit::Denial;
using Json = nlohmann::ordered_json;

constexpr size_t rows_per_part = 10'000;

std::string cell(const std::string &text) {
    return text.empty() ? "-" : inert(text);
}

std::optional<Json> field_of(const Denial &denial, std::string_view name) {
    for (const auto &[key, member] : audit::text_fields) {
        if (name == key) {
            return (denial.*member).empty() ? Json() : Json(denial.*member);
        }
    }
    if (name == "uid" || name == "pid") {
        return Json(name == "uid" ? denial.uid : denial.pid);
    }
    return name == "enforced" ? std::optional(Json(denial.enforced)) : std::nullopt;
}

Result<audit::Filter> filter_of(const Arguments &arguments) {
    audit::Filter filter{.project = arguments.run.project,
                         .reason = arguments.reason,
                         .job = arguments.job,
                         .pod = arguments.pod,
                         .name_space = arguments.name_space};
    filter.path = arguments.path.empty() ? "" : TRY(policy::normal_path(arguments.path));
    filter.since = arguments.since.empty() ? filter.since : TRY(audit::parse_moment(arguments.since));
    filter.until = arguments.until.empty() ? filter.until : TRY(audit::parse_moment(arguments.until));
    std::vector<std::string> reasons;
    for (unsigned reason = BH_ALLOWED + 1; reason < BH_REASONS; reason++) {
        reasons.emplace_back(policy::reason_name(reason));
    }
    // A typo must not read as "there were none".
    if (!filter.reason.empty() && std::ranges::count(reasons, filter.reason) == 0) {
        return fail("{} is no reason; choose from: {}", inert(filter.reason), joined(reasons, ", "));
    }
    for (const std::string &name : arguments.by) {
        if (!field_of({}, name)) {
            std::string names;
            for (const auto &[key, member] : audit::text_fields) {
                names += fmt::format("{}, ", key);
            }
            return fail("cannot count by {}; choose from: {}enforced, pid, uid", inert(name), names);
        }
    }
    return filter;
}

class Listing {
  public:
    explicit Listing(const Arguments &arguments) : arguments_(arguments) {}

    void add(const Denial &denial) {
        total_ += denial.count;
        if (!arguments_.by.empty()) {
            std::vector<Json> key;
            std::ranges::transform(arguments_.by, std::back_inserter(key),
                                   [&](const auto &name) { return *field_of(denial, name); });
            groups_[key] += denial.count;
        } else if (arguments_.json) {
            fmt::print("{}", audit::json_line(denial));
        } else {
            add_row(denial);
        }
    }

    void flush() {
        print_table(std::exchange(rows_, {}), widths_);
        fflush(stdout);
    }

    void finish() {
        std::vector<std::pair<std::vector<Json>, int64_t>> groups(groups_.begin(), groups_.end());
        std::ranges::stable_sort(groups, std::greater(), [](const auto &group) { return group.second; });
        for (const auto &[key, count] : groups) {
            add_group(key, count);
        }
        flush();
        if (total_ == 0 && !arguments_.json) {
            notice("no denials");
        }
    }

    [[nodiscard]] int64_t total() const { return total_; }

  private:
    void add_row(const Denial &denial) {
        const bool has_nodes = !arguments_.from.empty();
        if (widths_.empty() && rows_.empty()) {
            rows_.push_back({has_nodes ? "NODE" : "ID", "TIME", "PROJECT", "REASON", "OWNER", "OPERATION", "UID",
                             "COMMAND", "COUNT", "PATH"});
        }
        rows_.push_back({has_nodes ? cell(denial.node) : std::to_string(denial.id),
                         audit::format_time(denial.time).substr(0, 19) + "Z", cell(denial.project),
                         cell(denial.reason) + (denial.enforced ? "" : "(audit)"), cell(denial.owner_project),
                         cell(denial.operation), std::to_string(denial.uid), cell(denial.comm),
                         std::to_string(denial.count), cell(denial.path) + (denial.partial ? " (partial)" : "")});
        if (rows_.size() >= rows_per_part) {
            flush();
        }
    }

    void add_group(const std::vector<Json> &key, int64_t count) {
        Json object;
        std::vector<std::string> heads = {"COUNT"};
        std::vector<std::string> row = {std::to_string(count)};
        for (size_t index = 0; index < key.size(); index++) {
            const Json &value = object[arguments_.by[index]] = key[index];
            std::string &head = heads.emplace_back(arguments_.by[index]);
            std::ranges::transform(head, head.begin(), toupper);
            row.push_back(value.is_null() ? "-" : inert(value.is_string() ? value.get<std::string>() : value.dump()));
        }
        object["count"] = count;
        if (arguments_.json) {
            fmt::print("{}\n", object.dump(-1, ' ', true, Json::error_handler_t::replace));
            return;
        }
        if (rows_.empty()) {
            rows_.push_back(heads);
        }
        rows_.push_back(row);
    }

    const Arguments &arguments_;
    int64_t total_ = 0;
    std::map<std::vector<Json>, int64_t> groups_;
    Rows rows_;
    std::vector<size_t> widths_;
};

Result<> list(const Arguments &arguments, const audit::Filter &filter, Listing &listing) {
    const auto add = [&](const Denial &denial) { listing.add(denial); };
    if (!arguments.from.empty()) {
        return logged_denials(arguments.from, filter, add);
    }
    int64_t reached = TRY(stored_denials(arguments, filter, 0, add));
    while (arguments.follow) {
        listing.flush();
        std::this_thread::sleep_for(std::chrono::milliseconds(500));
        reached = TRY(stored_denials(arguments, filter, reached, add));
    }
    return {};
}

} // namespace

int denials(const Arguments &arguments) {
    const auto filter = filter_of(arguments);
    if (!filter) {
        return report(filter.error(), bad_input);
    }
    Listing listing(arguments);
    if (const auto listed = list(arguments, *filter, listing); !listed) {
        return report(listed.error(), arguments.from.empty() ? failure : bad_input);
    }
    listing.finish();
    return arguments.fail_if_any && listing.total() > 0 ? failure : success;
}

} // namespace bulkhead::cli
