#include "base/text.h"
#include "cli/commands.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "review/reach.h"

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <grp.h>

namespace bulkhead::cli {
namespace {

struct WhoOptions {
    Folders folders;
    std::string path, user;
    bool json = false;
};

using review::Reach;

constexpr size_t outsiders_named = 20;

std::string rights_text(unsigned rights) {
    return std::array{"none", "read", "write", "read, write"}.at(((rights & BH_READ) != 0 ? 1 : 0) +
                                                                 ((rights & BH_WRITE) != 0 ? 2 : 0));
}

std::string access_cell(const Reach &reach) {
    return rights_text(reach.rights) + (reach.rights != reach.access.rights() ? " (by Unix modes)" : "");
}

Json json_of(const std::vector<Reach> &reaches) {
    Json list = Json::array();
    for (const Reach &reach : reaches) {
        list.push_back({{"project", reach.project},
                        {"path", reach.path},
                        {"user", or_null(reach.user)},
                        {"workloads", or_null(reach.workloads)},
                        {"read", (reach.rights & BH_READ) != 0},
                        {"write", (reach.rights & BH_WRITE) != 0},
                        {"by_rules", rights_text(reach.access.rights())},
                        {"rule", reach.access.rule}});
    }
    return list;
}

std::string modes_text(const review::UnixRights &modes) {
    const struct stat *status = modes.status();
    if (status == nullptr) {
        return "it does not exist, so to write is to make it";
    }
    const group *owners = getgrgid(status->st_gid);
    return fmt::format("mode {:04o}{}, user {}, group {}", status->st_mode & 07777,
                       modes.has_acl() ? " with an ACL" : "", user_name(status->st_uid),
                       owners != nullptr ? quote(owners->gr_name) : std::to_string(status->st_gid));
}

// The people whom Unix modes let in, by their rights.
std::map<unsigned, std::vector<std::string>, std::greater<>> users_by_modes(review::People &people,
                                                                            const review::UnixRights &modes) {
    std::map<unsigned, std::vector<std::string>, std::greater<>> users;
    for (const review::People::Person user : people.listed()) {
        if (const unsigned rights = modes.of(user->credentials);
            rights != 0 && review::People::is_ordinary(user->credentials.uid)) {
            users[rights].push_back(user->name);
        }
    }
    return users;
}

void print_outside(const std::vector<std::string> &kinds) {
    fmt::print("\nNo project's rules hold for these, so only Unix modes keep them out:\n");
    for (const std::string &kind : kinds) {
        fmt::print("  {}\n", kind);
    }
}

void print_modes(review::People &people, const review::UnixRights &modes) {
    for (auto [rights, names] : users_by_modes(people, modes)) {
        const size_t more = names.size() - std::min(names.size(), outsiders_named);
        names.resize(names.size() - more);
        std::ranges::transform(names, names.begin(), quote);
        fmt::print("There, Unix modes give {} to {}{}.\n", rights_text(rights), joined(names, ", "),
                   more != 0 ? fmt::format(" and {} more", more) : "");
    }
    const unsigned of_anyone = modes.of({UINT32_MAX, UINT32_MAX});
    fmt::print("A user in none of its groups gets {}.\n", of_anyone != 0 ? rights_text(of_anyone) : "nothing");
}

Result<> who_at_path(const WhoOptions &options, const review::Judge &judge, review::People &people) {
    const std::string path = site::real_path(options.path);
    const review::UnixRights modes = TRY(review::UnixRights::at(path));
    const bool sees_all = is_operator(options.folders.config());
    const review::People::Person self = people.with_id(geteuid());
    const std::vector<Reach> reaches = who_reaches(judge, people, path, modes, [&](const policy::Project &project) {
        return sees_all || (self != nullptr && people.works_in(*self, project));
    });
    const auto root = decide(judge.node(), {}, {policy::Action::inspect, path}).standing.owner;
    const std::string owner = root && sees_all ? root->project : "";
    const std::vector<std::string> outside = review::outside_the_boundary(judge.config.settings, root && sees_all);
    const std::vector<std::string> for_jobs =
        sees_all ? review::rules_for_jobs_at(judge.config, path) : std::vector<std::string>();
    if (!sees_all) {
        notice("only your own projects are shown");
    }
    if (options.json) {
        Json by_modes = Json::object();
        for (const auto &[rights, names] : users_by_modes(people, modes)) {
            by_modes[rights_text(rights)] = names;
        }
        print_json({{"path", path},
                    {"owner_project", or_null(owner)},
                    {"unix", modes_text(modes)},
                    {"access", json_of(reaches)},
                    {"rules_for_one_job", for_jobs},
                    {"outside", outside},
                    {"outside_users", by_modes}});
        return {};
    }
    Rows head = {{"path", quote(path)}, {"unix", modes_text(modes)}};
    if (sees_all) {
        const char *nobody = root ? "none yet: it is hidden from all" : "none";
        head.push_back({"owner", owner.empty() ? nobody : owner});
    }
    for (const std::string &rule : for_jobs) {
        head.push_back({"one job", "may get it by its id, through " + rule});
    }
    print_table(head);
    Rows rows = {{"PROJECT", "WHO", "ACCESS", "RULE"}};
    for (const Reach &reach : reaches) {
        rows.push_back({reach.project,
                        std::string(trimmed((reach.user.empty() ? "" : quote(reach.user)) + " " + reach.workloads)),
                        access_cell(reach), reach.access.rule});
    }
    fmt::print("\n");
    print_table(reaches.empty() ? Rows{{"No project's workloads can read or write it."}} : rows);
    print_outside(outside);
    print_modes(people, modes);
    return {};
}

Result<> who_by_user(const WhoOptions &options, const review::Judge &judge, review::People &people) {
    const review::People::Person user = people.named(std::string(trimmed(options.user)));
    if (user == nullptr) {
        return fail("there is no user {}", quote(options.user));
    }
    if (user->credentials.uid != geteuid() && !is_operator(options.folders.config())) {
        return fail("only those who may change the config folder can ask about another user");
    }
    const std::vector<Reach> reaches = reach_of_user(judge, people, *user);
    const std::vector<std::string> outside = review::outside_the_boundary(judge.config.settings, false);
    if (std::ranges::any_of(judge.config.projects,
                            [](const auto &each) { return !each.second.match.slurm_accounts.empty(); }) &&
        !people.knows_accounts()) {
        notice("sacctmgr does not answer, so projects that the user is in only by a Slurm account are missing");
    }
    if (options.json) {
        print_json({{"user", user->name}, {"access", json_of(reaches)}, {"outside", outside}});
        return {};
    }
    Rows rows = {{"PROJECT", "PATH", "ACCESS", "RULE"}};
    for (const Reach &reach : reaches) {
        rows.push_back({reach.project, quote(reach.path), access_cell(reach), reach.access.rule});
    }
    print_table(reaches.empty() ? Rows{{"The user is in no project that has a root or a rule."}} : rows);
    print_outside(outside);
    return {};
}

int who(const WhoOptions &options) {
    if (options.path.empty() == options.user.empty()) {
        return report({"who needs either a path or --user"}, bad_input);
    }
    const auto offline = Offline::load(options.folders, false);
    if (!offline) {
        return report(offline.error(), bad_input);
    }
    const review::Judge judge(offline->config, offline->site, offline->agent_files);
    review::People people;
    const auto printed =
        options.user.empty() ? who_at_path(options, judge, people) : who_by_user(options, judge, people);
    if (printed && !agent_follows(options.folders.config())) {
        notice("no agent on this node follows the folder, so here its rules hold only for `bulkhead run`");
    }
    return printed ? success : report(printed.error(), bad_input);
}

} // namespace

void add_who(Command &program) {
    auto [command, options] = program.add("who", who, "Show who can read or write a path, or what a user can reach");
    command.json(options.json);
    options.folders.add_config_option(command);
    command.text("--user", options.user, "NAME", "Show what this user can reach instead");
    command.text("path", options.path, "PATH", "As the node has it");
}

} // namespace bulkhead::cli
