#include "base/text.h"
#include "cli/commands.h"
#include "cli/config_change.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "cli/sessions.h"
#include "cli/stale.h"
#include "config/files.h"
#include "config/hidden_roots.h"
#include "config/project_edit.h"
#include "policy/decision/patterns.h"
#include "policy/format/config.h"

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

struct ProjectOptions {
    Folders folders;
    std::string project;
    std::string operand; // the file, the root, the prefix or the mode
    std::vector<std::string> readers;
    bool json = false, is_new = false, kills = false, releases = false;
};

Json summary(const policy::Project &project) {
    Json roots = Json::array();
    for (const policy::Entry &root : project.roots) {
        roots.push_back(root.path);
    }
    return {{"name", project.name}, {"mode", mode_name(project.mode)}, {"roots", roots}, {"origin", project.origin}};
}

ChangeOptions change_options(const ProjectOptions &options, std::string_view command, const std::string &root = "") {
    return {options.project, normal_path(root).value_or(""), options.releases,
            fmt::format("{}\n{}\n{}\n{}", command, options.project, options.operand, options.releases)};
}

int change(const ProjectOptions &options, std::string_view command, const std::string &root,
           const std::function<Result<std::string>(policy::ConfigFiles &)> &edit) {
    return change_config(
        options.folders.config(),
        [&](policy::ConfigFiles &files) -> Result<> {
            TRY(edit(files));
            return {};
        },
        change_options(options, command, root));
}

int change_file(const ProjectOptions &options, std::string_view command,
                const std::function<Result<>(config::ProjectFile &)> &edit) {
    return change_config(
        options.folders.config(),
        [&](policy::ConfigFiles &files) -> Result<> {
            config::ProjectFile file = TRY(config::ProjectFile::open(files, options.project));
            return edit(file);
        },
        change_options(options, command));
}

// Makes a change that may revoke access, and then reports or kills the processes that it leaves stale.
int revoke_access(const ProjectOptions &options, const std::function<int()> &change) {
    if (agent_follows(options.folders.config())) {
        return with_stale_check(options.kills, change);
    }
    return options.kills ? report({"--kill needs an agent on this node that follows the folder"}, failure) : change();
}

int project_list(const ProjectOptions &options) {
    const auto config = config::load_config(options.folders.config());
    if (!config) {
        return report(config.error(), bad_input);
    }
    Json list = Json::array();
    Rows rows = {{"NAME", "MODE", "ROOTS", "DEFINED AT"}};
    for (const auto &[name, project] : config->projects) {
        list.push_back(summary(project));
        rows.push_back({name, list.back()["mode"], std::to_string(project.roots.size()), project.origin});
    }
    options.json ? print_json(list) : print_table(rows);
    return success;
}

int project_show(const ProjectOptions &options) {
    const auto config = config::load_config(options.folders.config());
    if (!config) {
        return report(config.error(), bad_input);
    }
    const auto found = policy::find_project_with_hint(*config, options.project);
    if (!found) {
        return report(found.error(), failure);
    }
    const policy::Project &project = **found;
    Json object = summary(project);
    Rows rows = {{"name", project.name}, {"mode", object["mode"]}, {"defined at", project.origin}};
    for (const policy::Entry &root : project.roots) {
        rows.push_back({"root", quote(root.path)});
    }
    for (const auto &[key, values] : {std::pair{"users", project.users},
                                      {"groups", project.groups},
                                      {"cgroups", project.match.cgroups},
                                      {"slurm_accounts", project.match.slurm_accounts},
                                      {"include", project.filesystem.presets},
                                      {"object_prefixes", project.object_prefixes}}) {
        object[key] = values;
        if (!values.empty()) {
            rows.push_back({key, quote(joined(values, " "))});
        }
    }
    object["view"] = object["rules"] = Json::array();
    object["shares"] = Json::array();
    for (const policy::Share &share : project.shares) {
        object["shares"].push_back({{"path", share.path}, {"with", share.with}});
        rows.push_back({"share", fmt::format("{} with {}", quote(share.path), joined(share.with, ", "))});
    }
    for (const policy::View &view : project.views) {
        object["view"].push_back({{"source", view.source}, {"target", view.target}});
        rows.push_back({"view", fmt::format("{} at {}", quote(view.source), quote(view.target))});
    }
    for (const policy::Entry &entry : project.written_filesystem().entries) {
        const std::string rights(policy::kind_keys.at(static_cast<size_t>(entry.kind)));
        object["rules"].push_back(
            {{"path", policy::spelled(entry.path)}, {"rights", rights}, {"origin", entry.origin.text()}});
        rows.push_back({rights, quote(policy::spelled(entry.path))});
    }
    options.json ? print_json(object) : print_table(rows);
    return success;
}

int project_apply(const ProjectOptions &given) {
    const auto text = config::read_text(given.operand);
    if (!text) {
        return report(text.error(), bad_input);
    }
    ProjectOptions options = given;
    options.project = config::subject_of(*text, given.operand).value_or("");
    const auto apply = [&](policy::ConfigFiles &files) {
        const size_t before = files.texts.size();
        auto name = config::apply_project(files, *text, options.operand);
        return name && options.is_new && files.texts.size() == before
                   ? fail("the project exists already, in {}", quote(files.path_of(*name)))
                   : name;
    };
    const auto run = [&] { return change(options, "apply " + *text, "", apply); };
    return options.is_new ? run() : revoke_access(options, run);
}

int project_delete(const ProjectOptions &options) {
    return revoke_access(options, [&] {
        return change(options, "delete", "",
                      [&](auto &files) { return config::delete_project(files, options.project); });
    });
}

int project_add_root(const ProjectOptions &options) {
    const std::string directory = options.folders.config();
    if (const auto status = add_migrated_session(directory, options.project, options.operand)) {
        return *status;
    }
    return change(options, "add-root", options.operand,
                  [&](auto &files) { return config::add_root(files, options.project, options.operand); });
}

int project_remove_root(const ProjectOptions &options) {
    return revoke_access(options, [&] {
        const auto status = remove_migrated_session(options.folders.config(), options.project, options.operand,
                                                    change_options(options, "remove-root").command);
        if (status == success && options.releases) {
            notice("a migrated session is not released: it now belongs to the project orphans");
        }
        const auto remove = options.releases ? config::release_root : config::remove_root;
        return status ? *status : change(options, "remove-root", "", [&](auto &files) {
            return remove(files, options.project, options.operand);
        });
    });
}

int project_release(const ProjectOptions &options) {
    return change_config(
        options.folders.config(), [&](auto &files) { return config::release_hidden_root(files, options.operand); },
        change_options(options, "release", options.operand));
}

int project_move_root(const ProjectOptions &options) {
    return revoke_access(options, [&] {
        const std::string directory = options.folders.config();
        const auto status = move_migrated_session(directory, options.operand, options.project);
        return status ? *status
                      : change_config(
                            directory,
                            [&](auto &files) { return config::move_root(files, options.operand, options.project); },
                            change_options(options, "move-root", options.operand));
    });
}

int project_add_prefix(const ProjectOptions &options) {
    return change_file(options, "add-prefix", [&](auto &file) { return file.add_prefix(options.operand); });
}

int project_set_mode(const ProjectOptions &options) {
    const auto mode = static_cast<policy::Mode>(std::ranges::find(policy::mode_names(), options.operand) -
                                                policy::mode_names().begin());
    return revoke_access(
        options, [&] { return change_file(options, "set-mode", [&](auto &file) { return file.set_mode(mode); }); });
}

int project_share(const ProjectOptions &options) {
    return change_file(options, "share " + joined(options.readers, ","), [&](auto &file) -> Result<> {
        return file.add_share({TRY(normal_path(options.operand)), options.readers});
    });
}

int project_unshare(const ProjectOptions &options) {
    const auto unshare = [&](config::ProjectFile &file) -> Result<> {
        const std::string path = TRY(normal_path(options.operand));
        if (std::ranges::count(file.project().shares, path, &policy::Share::path) == 0) {
            return fail("project {} does not share {}", quote(options.project), quote(path));
        }
        return file.remove_shares([&](std::string_view shared) { return shared == path; });
    };
    return revoke_access(options, [&] { return change_file(options, "unshare", unshare); });
}

void add_listing(Command &group) {
    auto [list, list_options] = group.add("list", project_list, "List the projects");
    list.json(list_options.json);
    list_options.folders.add_config_option(list);
    auto [show, options] = group.add("show", project_show, "Print one project's roots and rules");
    show.json(options.json);
    options.folders.add_config_option(show);
    show.text("project", options.project, "NAME", "The project")->required();
}

void add_release_flag(Command &command, ProjectOptions &options) {
    command.flag("--release", options.releases, "Make the roots that this removes ordinary paths, and not hidden ones");
}

void add_apply(Command &group) {
    auto [command, options] = group.add("apply", project_apply, "Add a project, or replace it");
    options.folders.add_config_option(command);
    command.text("file", options.operand, "FILE", "A project file, or - for stdin")->required();
    command.flag("--new", options.is_new, "Refuse to replace one");
    add_release_flag(command, options);
}

std::pair<Command, ProjectOptions &> add_change(Command &group, const char *name, int (*action)(const ProjectOptions &),
                                                const char *help) {
    auto [command, options] = group.add(name, action, help);
    options.folders.add_config_option(command);
    command.text("project", options.project, "NAME", "The project")->required();
    return {command, options};
}

void add_kill_flag(Command &command, ProjectOptions &options) {
    command.flag("--kill", options.kills, "End the processes that still hold what this takes away");
}

void add_root_changes(Command &group) {
    const char *help = "The root, as the agent sees it";
    auto [add, add_options] = add_change(group, "add-root", project_add_root, "Give a project another root");
    add.text("path", add_options.operand, "PATH", help)->required();
    auto [remove, remove_options] =
        add_change(group, "remove-root", project_remove_root, "Take a root from a project, and hide it");
    remove.text("path", remove_options.operand, "PATH", help)->required();
    add_kill_flag(remove, remove_options);
    add_release_flag(remove, remove_options);
    auto [release, release_options] = group.add("release", project_release, "Make a hidden root an ordinary path");
    release_options.folders.add_config_option(release);
    release.text("path", release_options.operand, "PATH", help)->required();
    auto [move, options] = group.add("move-root", project_move_root, "Give a root, with its rules, to another project");
    options.folders.add_config_option(move);
    move.text("path", options.operand, "PATH", help)->required();
    move.text("--to", options.project, "NAME", "Its new project")->required();
    add_kill_flag(move, options);
}

void add_share_changes(Command &group) {
    auto [share, options] = add_change(group, "share", project_share, "Let other projects read a part of a root");
    share.text("path", options.operand, "PATH", "What to share")->required();
    share.list("--with", options.readers, "NAME", "Projects, with commas between, or * for all")
        ->delimiter(',')
        ->required();
    auto [unshare, unshare_options] = add_change(group, "unshare", project_unshare, "Withdraw a share");
    unshare.text("path", unshare_options.operand, "PATH", "What is shared")->required();
    add_kill_flag(unshare, unshare_options);
}

} // namespace

void add_project(Command &program) {
    Command group = program.add_group("project", "Show or change the config folder's projects");
    add_listing(group);
    add_apply(group);
    auto [deletion, deletion_options] =
        add_change(group, "delete", project_delete, "Delete a project; its workloads are then denied everything");
    add_kill_flag(deletion, deletion_options);
    add_release_flag(deletion, deletion_options);
    add_root_changes(group);
    add_share_changes(group);
    auto [mode, mode_options] =
        add_change(group, "set-mode", project_set_mode, "Choose what is enforced for a project");
    mode.text("mode", mode_options.operand, "MODE", "")->check(one_of(policy::mode_names()))->required();
    auto [command, options] =
        add_change(group, "add-prefix", project_add_prefix, "Give a project another prefix of object keys");
    command.text("prefix", options.operand, "PREFIX", "Like s3://bucket/prefix/")->required();
}

} // namespace bulkhead::cli
