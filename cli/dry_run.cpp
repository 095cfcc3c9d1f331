#include "cli/dry_run.h"

#include "base/text.h"
#include "cli/denial_source.h"
#include "cli/output.h"
#include "review/changes.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace bulkhead::cli {
namespace {

using review::Change;
using review::ChangedDenials;

constexpr size_t projects_named = 4;
constexpr size_t denials_listed = 20;

const char *outcome_name(review::Outcome outcome) {
    return std::array{"refused", "recorded", "allowed"}.at(static_cast<size_t>(outcome));
}

std::string short_list(std::vector<std::string> names) {
    const size_t more = names.size() - std::min(names.size(), projects_named);
    names.resize(names.size() - more);
    return joined(names, ", ") + (more != 0 ? fmt::format(" and {} more", more) : "");
}

// A preset's paths get one row for each way in which they change.
Rows rows_of(const review::Changes &changes) {
    std::map<std::tuple<Change::Of, std::string, std::string, std::string>, std::vector<std::string>> projects;
    for (const auto &[change, names] : changes) {
        std::string what = change.of == Change::Of::path ? quote(change.what) : change.what;
        if (change.of == Change::Of::path && (change.what == "/" || !change.preset.empty())) {
            what = change.preset.empty() ? "(every other path)" : "paths of " + change.preset;
        }
        what += change.user.empty() ? "" : ", for " + quote(change.user);
        std::vector<std::string> &row = projects[{change.of, what, change.before, change.after}];
        if (change.before != change.after && row != names) {
            std::set<std::string> both(row.begin(), row.end());
            both.insert(names.begin(), names.end());
            row.assign(both.begin(), both.end());
        }
    }
    Rows rows = {{"WHAT", "BEFORE", "AFTER", "PROJECTS"}};
    for (const auto &[key, names] : projects) {
        if (const auto &[of, what, before, after] = key; !names.empty()) {
            rows.push_back({what, before, after, short_list(names)});
        }
    }
    return rows;
}

void print_denials(const ChangedDenials &denials) {
    std::vector<std::pair<ChangedDenials::Key, int64_t>> sorted(denials.counts().begin(), denials.counts().end());
    std::ranges::stable_sort(sorted, {}, [](const auto &each) { return std::pair(each.first.after, -each.second); });
    Rows rows = {{"DENIALS", "WOULD BE", "PROJECT", "PATH"}};
    for (const auto &[key, count] : std::span(sorted).first(std::min(sorted.size(), denials_listed))) {
        rows.push_back({std::to_string(count), outcome_name(key.after), key.project, quote(key.path)});
    }
    fmt::print("\n{}\n",
               sorted.empty() ? "No stored denial would end otherwise." : "Stored denials that would end otherwise:");
    print_table(sorted.empty() ? Rows() : rows);
    if (sorted.size() > denials_listed) {
        fmt::print("There are {} more paths; --json lists all.\n", sorted.size() - denials_listed);
    }
}

Json json_of(const review::Changes &changes, const ChangedDenials *denials) {
    Json object = {{"changes", Json::array()}, {"denials", denials != nullptr ? Json::array() : Json()}};
    for (const auto &[change, projects] : changes) {
        object["changes"].push_back(
            {{"projects", projects},
             {"kind", std::array{"path", "other_roots", "term"}.at(static_cast<size_t>(change.of))},
             {"what", change.what},
             {"user", or_null(change.user)},
             {"before", change.before},
             {"after", change.after}});
    }
    for (const auto &[key, count] : denials != nullptr ? denials->counts() : std::map<ChangedDenials::Key, int64_t>()) {
        object["denials"].push_back(
            {{"project", key.project}, {"path", key.path}, {"count", count}, {"would_be", outcome_name(key.after)}});
    }
    return object;
}

} // namespace

int print_changes(const std::string &directory, const config::CheckedEdit &edit, bool as_json) {
    const Folders folders{.given_config = directory};
    const PathMap<policy::AgentFile> agent_files = folders.agent_paths().files();
    review::Judge before(edit.earlier_config, edit.earlier_site, agent_files);
    review::Judge after(edit.config, edit.site, agent_files);
    const review::Changes changes = changes_between(before, after);

    std::set<std::string_view> projects;
    ChangedDenials denials(before, after);
    const auto add = [&](const denials::Denial &denial) {
        if (projects.contains(denial.project)) {
            denials.add(denial);
        }
    };
    // Another folder's projects have no denials here, and an ordinary user would see only a part.
    const bool has_store = geteuid() == 0 && agent_follows(directory);
    for (const auto &[change, names] : changes) {
        projects.insert(names.begin(), has_store ? names.end() : names.begin());
    }
    const auto read =
        has_store ? stored_denials(folders, {}, 0, add) : fail("that takes root, and an agent that follows the folder");

    if (as_json) {
        print_json(json_of(changes, read ? &denials : nullptr));
    } else if (changes.empty()) {
        fmt::print("Nobody would gain or lose anything.\n");
    } else {
        print_table(rows_of(changes));
        read ? print_denials(denials) : notice("stored denials are not compared: " + read.error().message);
    }
    std::ranges::for_each(edit.warnings, notice);
    return success;
}

} // namespace bulkhead::cli
