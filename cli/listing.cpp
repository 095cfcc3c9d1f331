#include "cli/listing.h"

#include "base/text.h"
#include "base/users.h"
#include "config/files.h"

#include <CLI/CLI.hpp>
#include <algorithm>

namespace bulkhead::cli {

ListingFlags::Added ListingFlags::add_options(Command &command) {
    Added added{.json = command.flag("--json", json, "Print JSON")};
    folders.add_config_option(command);
    added.state = folders.add_state_option(command);
    command.text("--node", filter.node, "NAME", "Only this node");
    command.text("--project", filter.project, "NAME", "Only this project's workloads");
    command.text("--owner-project", filter.owner_project, "NAME", "Only this project's files");
    command.text("--since", since, "TIME", "An age like 1h, or a local time like 07:30");
    command.text("--until", until, "TIME", "An age like 1h, or a local time like 07:30");
    command.text("--path", path, "PREFIX", "Only this path and what lies beneath it");
    command.text("--job", filter.job, "ID", "Only this job");
    command.text("--pod", filter.pod, "NAME", "Only this pod");
    command.text("--namespace", filter.name_space, "NAME", "Only the pods of this namespace");
    command.text("--session", filter.session, "NAME", "Only this session");
    Option name = command.text("--user", user, "NAME", "Only this user's processes");
    command.number("--uid", filter.uid, "N", "The same, by number")->check(CLI::Range(0U, UINT32_MAX))->excludes(name);
    added.by = command.list("--by", by, "FIELD", "Count by these fields, with commas between")
                   ->delimiter(',')
                   ->allow_extra_args();
    added.fleet = fleet.add_option(command)->excludes(added.state);
    return added;
}

Result<denials::Filter> ListingFlags::parse(const std::vector<std::string> &fields) const {
    denials::Filter parsed = filter;
    parsed.path = path.empty() ? "" : TRY(normal_path(path));
    parsed.since = since.empty() ? parsed.since : TRY(denials::parse_moment(since));
    parsed.until = until.empty() ? parsed.until : TRY(denials::parse_moment(until));
    if (!user.empty()) {
        parsed.uid = TRY(os::find_user(std::string(trimmed(user)))).credentials.uid;
    }
    for (const std::string &name : by) {
        if (std::ranges::count(fields, name) == 0) {
            return fail("cannot count by {}; choose from: {}", quote(name), joined(fields, ", "));
        }
    }
    return parsed;
}

Result<> check_project_names(const ListingFlags &flags, std::string_view rows,
                             const std::function<Result<bool>(const denials::Filter &)> &has_any) {
    for (const auto field : {&denials::Filter::project, &denials::Filter::owner_project}) {
        const std::string &name = flags.filter.*field;
        const auto config = name.empty() ? fail("") : config::load_config(flags.folders.config());
        denials::Filter filter;
        filter.*field = name;
        if (name.empty() || (config && config->projects.contains(name)) || TRY(has_any(filter))) {
            continue;
        }
        if (config) {
            return fail("there is no project {}, in {} or among the {}{}", quote(name), quote(flags.folders.config()),
                        rows, project_hint(*config, name));
        }
        notice(fmt::format("none of the {} names project {}, and the config folder cannot be read to check that name",
                           rows, quote(name)));
    }
    return {};
}

void Counts::add(const std::function<Json(const std::string &field)> &value_of, int64_t count) {
    std::vector<Json> key;
    std::ranges::transform(fields_, std::back_inserter(key), value_of);
    groups_[key] += count;
}

std::vector<Json> Counts::objects() const {
    std::vector<std::pair<std::vector<Json>, int64_t>> groups(groups_.begin(), groups_.end());
    std::ranges::stable_sort(groups, std::greater(), [](const auto &group) { return group.second; });
    std::vector<Json> objects;
    for (const auto &[key, count] : groups) {
        Json &object = objects.emplace_back();
        for (size_t index = 0; index < key.size(); index++) {
            object[fields_[index]] = key[index];
        }
        object["count"] = count;
    }
    return objects;
}

Rows Counts::table() const {
    Rows rows = {{"COUNT"}};
    std::ranges::transform(fields_, std::back_inserter(rows.back()), in_upper_case);
    for (const Json &object : objects()) {
        rows.push_back({object["count"].dump()});
        for (const std::string &field : fields_) {
            const Json &value = object[field];
            rows.back().push_back(value.is_null() ? "-"
                                                  : quote(value.is_string() ? value.get<std::string>() : value.dump()));
        }
    }
    return groups_.empty() ? Rows() : rows;
}

} // namespace bulkhead::cli
