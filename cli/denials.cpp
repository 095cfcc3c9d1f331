#include "base/text.h"
#include "base/users.h"
#include "cli/commands.h"
#include "cli/denial_source.h"
#include "cli/fleet_address.h"
#include "cli/output.h"
#include "config/files.h"
#include "denials/denial.h"
#include "policy/decision/inquiry.h"
#include "policy/decision/network.h"

#include <nlohmann/json.hpp>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <thread>

namespace bulkhead::cli {
namespace {

struct DenialsOptions {
    Folders folders;
    denials::Filter filter; // those of its fields that need no parsing
    std::string path, since, until, user;
    std::vector<std::string> by, from;
    bool json = false, follow = false, last = false, fail_if_any = false;
    FleetAddress fleet;

    [[nodiscard]] bool asks_fleet() const {
        return fleet.is_known() && !last && from.empty() && folders.given_state.empty();
    }
};

using denials::Denial;

constexpr size_t rows_per_part = 10'000;

std::optional<Json> field_of(const Denial &denial, std::string_view name) {
    for (const auto &[key, member] : denials::text_fields) {
        if (name == key) {
            return or_null(denial.*member);
        }
    }
    if (name == "uid" || name == "pid") {
        return Json(name == "uid" ? denial.uid : denial.pid);
    }
    if (name == "user") {
        return Json(user_name(denial.uid));
    }
    return name == "enforced" ? std::optional(Json(denial.enforced)) : std::nullopt;
}

Result<denials::Filter> filter_of(const DenialsOptions &options) {
    denials::Filter filter = options.filter;
    filter.path = options.path.empty() ? "" : TRY(normal_path(options.path));
    filter.since = options.since.empty() ? filter.since : TRY(denials::parse_moment(options.since));
    filter.until = options.until.empty() ? filter.until : TRY(denials::parse_moment(options.until));
    if (!options.user.empty()) {
        filter.uid = TRY(os::find_user(std::string(trimmed(options.user)))).credentials.uid;
    }
    if (!filter.owner_project.empty() && geteuid() != 0 && !options.asks_fleet() && options.from.empty() &&
        options.folders.given_state.empty()) {
        return fail("--owner-project needs root: other users are not told whose a file is");
    }
    std::vector<std::string> reasons;
    for (unsigned reason = BH_ALLOWED + 1; reason < BH_REASONS; reason++) {
        reasons.emplace_back(policy::reason_name(reason));
    }
    reasons.insert(reasons.end(), policy::network_reason_names().begin() + 1, policy::network_reason_names().end());
    // A typo must not read as "there were none".
    if (!filter.reason.empty() && std::ranges::count(reasons, filter.reason) == 0) {
        return fail("{} is no reason; choose from: {}", quote(filter.reason), joined(reasons, ", "));
    }
    for (const std::string &name : options.by) {
        if (!field_of({}, name)) {
            std::string names;
            for (const auto &[key, member] : denials::text_fields) {
                names += fmt::format("{}, ", key);
            }
            return fail("cannot count by {}; choose from: {}enforced, pid, uid, user", quote(name), names);
        }
    }
    return filter;
}

class Listing {
  public:
    explicit Listing(const DenialsOptions &options) : options_(options) {}

    void add(const Denial &denial) {
        total_ += denial.count;
        if (!options_.by.empty()) {
            std::vector<Json> key;
            std::ranges::transform(options_.by, std::back_inserter(key),
                                   [&](const auto &name) { return *field_of(denial, name); });
            groups_[key] += denial.count;
        } else if (options_.json) {
            fmt::print("{}", denials::json_line(denial));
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
        if (total_ == 0 && !options_.json) {
            notice("no denials");
        }
    }

    [[nodiscard]] int64_t total() const { return total_; }

  private:
    void add_row(const Denial &denial) {
        const bool has_nodes = !options_.from.empty();
        const std::string id =
            (options_.asks_fleet() ? cell(denial.node) + ":" : "") + (denial.id != 0 ? std::to_string(denial.id) : "-");
        if (widths_.empty() && rows_.empty()) {
            rows_.push_back({has_nodes ? "NODE" : "ID", "TIME", "PROJECT", "REASON", "OWNER", "OPERATION", "ACCESS",
                             "USER", "COMMAND", "COUNT", "PATH"});
        }
        rows_.push_back({has_nodes ? cell(denial.node) : id, denials::format_local_time(denial.time),
                         cell(denial.project), cell(denial.reason) + (denial.enforced ? "" : "(audit)"),
                         cell(denial.owner_project), cell(denial.operation), cell(denial.access), user_name(denial.uid),
                         cell(denial.comm), std::to_string(denial.count),
                         cell(denial.path) + (denial.partial ? " (partial)" : "")});
        rows_.back().back() +=
            denial.node_path.empty() ? "" : fmt::format(" ({} on the node)", quote(denial.node_path));
        if (rows_.size() >= rows_per_part) {
            flush();
        }
    }

    void add_group(const std::vector<Json> &key, int64_t count) {
        Json object;
        std::vector<std::string> heads = {"COUNT"};
        std::vector<std::string> row = {std::to_string(count)};
        for (size_t index = 0; index < key.size(); index++) {
            const Json &value = object[options_.by[index]] = key[index];
            std::string &head = heads.emplace_back(options_.by[index]);
            std::ranges::transform(head, head.begin(), toupper);
            row.push_back(value.is_null() ? "-" : quote(value.is_string() ? value.get<std::string>() : value.dump()));
        }
        object["count"] = count;
        if (options_.json) {
            print_json(object, -1);
            return;
        }
        if (rows_.empty()) {
            rows_.push_back(heads);
        }
        rows_.push_back(row);
    }

    const DenialsOptions &options_;
    int64_t total_ = 0;
    std::map<std::vector<Json>, int64_t> groups_;
    Rows rows_;
    std::vector<size_t> widths_;
};

Result<> visit_denials(const DenialsOptions &options, const denials::Filter &filter, const Visit &add,
                       const std::function<void()> &before_waiting) {
    if (options.last) {
        return last_denials(options.folders, filter, add);
    }
    if (!options.from.empty()) {
        return logged_denials(options.from, filter, add);
    }
    auto fleet = options.asks_fleet() ? TRY(options.fleet.open()) : nullptr;
    for (int64_t reached = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(500))) {
        if (fleet) {
            TRY(fleet->read(filter, add));
        } else {
            reached = TRY(stored_denials(options.folders, filter, reached, add));
        }
        if (!options.follow) {
            return {};
        }
        before_waiting();
    }
}

// A mistyped name must not read as "there were none". A project that is gone is still known by its denials.
Result<> check_project_name(const DenialsOptions &options, std::string denials::Filter::*field) {
    const std::string &name = options.filter.*field;
    const auto config = name.empty() ? fail("") : config::load_config(options.folders.config());
    if (name.empty() || (config && config->projects.contains(name))) {
        return {};
    }
    DenialsOptions all_time = options;
    all_time.follow = false;
    denials::Filter filter;
    filter.*field = name;
    bool is_stored = false;
    TRY(visit_denials(all_time, filter, [&](const Denial &) { is_stored = true; }, [] {}));
    // Without the folder, a project that has had no denial cannot be told from a typo.
    if (!is_stored && !config) {
        notice(fmt::format("no denial names project {}, and the config folder cannot be read to check that name",
                           quote(name)));
    }
    return is_stored || !config ? Result<>()
                                : fail("there is no project {}, in {} or among the denials{}", quote(name),
                                       quote(options.folders.config()), project_hint(*config, name));
}

Result<> check_project_names(const DenialsOptions &options) {
    if (std::ranges::count(options.from, "-") != 0) { // it cannot be read again
        return {};
    }
    TRY(check_project_name(options, &denials::Filter::project));
    return check_project_name(options, &denials::Filter::owner_project);
}

int show_denials(const DenialsOptions &options) {
    const auto filter = filter_of(options);
    if (!filter) {
        return report(filter.error(), bad_input);
    }
    if (const auto known = options.follow ? check_project_names(options) : Result<>(); !known) {
        return report(known.error(), bad_input);
    }
    Listing listing(options);
    if (const auto listed = visit_denials(
            options, *filter, [&](const Denial &denial) { listing.add(denial); }, [&] { listing.flush(); });
        !listed) {
        // With --fail-if-any, 1 must not also mean that the database could not be asked.
        const bool is_bad = options.asks_fleet() && (options.fail_if_any || listed.error().code == EINVAL);
        return report(listed.error(), is_bad || !options.from.empty() ? bad_input : failure);
    }
    if (const auto known = listing.total() == 0 ? check_project_names(options) : Result<>(); !known) {
        return report(known.error(), bad_input);
    }
    listing.finish();
    return options.fail_if_any && listing.total() > 0 ? failure : success;
}

} // namespace

void add_denials(Command &program) {
    auto [command, options] = program.add("denials", show_denials, "Show what was denied");
    command.json(options.json);
    options.folders.add_config_option(command);
    Option state = options.folders.add_state_option(command);
    command.text("--node", options.filter.node, "NAME", "Only this node");
    command.text("--project", options.filter.project, "NAME", "Only this project's workloads");
    command.text("--owner-project", options.filter.owner_project, "NAME", "Only attempts on this project's files");
    command.text("--since", options.since, "TIME", "An age like 1h, or a local time like 07:30");
    command.text("--until", options.until, "TIME", "An age like 1h, or a local time like 07:30");
    command.text("--reason", options.filter.reason, "REASON", "Such as cross_project or undeclared");
    command.text("--path", options.path, "PREFIX", "Only this path and what lies beneath it");
    command.text("--job", options.filter.job, "ID", "Only this job");
    command.text("--pod", options.filter.pod, "NAME", "Only this pod");
    command.text("--namespace", options.filter.name_space, "NAME", "Only the pods of this namespace");
    command.text("--session", options.filter.session, "NAME", "Only this session");
    Option user = command.text("--user", options.user, "NAME", "Only this user's processes");
    command.number("--uid", options.filter.uid, "N", "The same, by number")
        ->check(CLI::Range(0U, UINT32_MAX))
        ->excludes(user);
    Option by = command.list("--by", options.by, "FIELD", "Count by these fields, with commas between")
                    ->delimiter(',')
                    ->allow_extra_args();
    Option from = command.list("--from", options.from, "FILE", "Read agents' or gateways' JSON logs, or - for stdin")
                      ->allow_extra_args();
    Option last = command.flag("--last", options.last, "Only what your latest sandbox was refused")->excludes(from);
    options.fleet.add_option(command)->excludes(from, state, last);
    Option fails = command.flag("--fail-if-any", options.fail_if_any, "Exit with 1 if any matches");
    command.flag("--follow", options.follow, "Go on with new ones as they come")->excludes(by, from, fails, last);
}

} // namespace bulkhead::cli
