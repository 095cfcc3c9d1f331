#include "base/text.h"
#include "cli/commands.h"
#include "cli/config_change.h"
#include "cli/folders.h"
#include "cli/learn_projects.h"
#include "cli/output.h"
#include "cli/project_show.h"
#include "cli/sessions.h"
#include "cli/stale.h"
#include "config/files.h"
#include "config/hidden_roots.h"
#include "config/project_edit.h"
#include "config/project_file.h"
#include "policy/format/config.h"
#include "review/advice.h"

#include <CLI/CLI.hpp>

namespace bulkhead::cli {
namespace {

struct ProjectOptions {
    Folders folders;
    std::string project;
    std::string operand; // the file, the root, the prefix or the mode
    std::vector<std::string> readers;
    bool json = false, is_new = false, kills = false, releases = false, is_dry_run = false, writes = false,
         is_literal = false;
};

// A template is named by its directory.
std::string subject_of(const ProjectOptions &options) {
    return normal_path(options.project).value_or(options.project);
}

ChangeOptions change_options(const ProjectOptions &options, std::string_view command, const std::string &root = "") {
    return {.project = options.project.starts_with('/') ? "" : options.project,
            .root = normal_path(root).value_or(""),
            .releases = options.releases,
            .command = fmt::format("{}\n{}\n{}\n{}", command, options.project, options.operand, options.releases),
            .can_undo = true,
            .is_dry_run = options.is_dry_run,
            .prints_json = options.json};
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
            config::ProjectFile file = TRY(config::ProjectFile::open(files, subject_of(options)));
            return edit(file);
        },
        change_options(options, command));
}

// Makes a change that may revoke access, and then reports or kills the processes that it leaves stale.
int revoke_access(const ProjectOptions &options, const std::function<int()> &change) {
    if (options.is_dry_run) {
        return change();
    }
    if (agent_follows(options.folders.config())) {
        return with_stale_check(options.kills, change);
    }
    return options.kills ? report({"--kill needs an agent on this node that follows the folder"}, failure) : change();
}

int project_apply(const ProjectOptions &given) {
    const auto text = config::read_text(given.operand);
    if (!text) {
        return report(text.error(), bad_input);
    }
    const std::vector<std::string> documents = config::documents_in(without_learning_notes(*text));
    ProjectOptions options = given;
    options.project = documents.size() == 1 ? config::subject_of(documents.front(), given.operand).value_or("") : "";
    const auto apply = [&](policy::ConfigFiles &files) -> Result<> {
        std::set<std::string> written;
        for (const std::string &document : documents) {
            const size_t before = files.texts.size();
            const std::string source = documents.size() == 1
                                           ? options.operand
                                           : fmt::format("{} (document {})", options.operand, written.size() + 1);
            const std::string name = TRY(config::apply_project(files, document, source));
            if (!written.insert(name).second) {
                return fail("{}: an earlier document defines the same project", quote(source));
            }
            if (options.is_new && files.texts.size() == before) {
                return fail("the project exists already, in {}", quote(files.path_of(name)));
            }
        }
        return {};
    };
    const auto run = [&] {
        return change_config(options.folders.config(), apply, change_options(options, "apply " + *text));
    };
    return options.is_new ? run() : revoke_access(options, run);
}

int project_delete(const ProjectOptions &options) {
    return revoke_access(options, [&] {
        return change(options, "delete", "",
                      [&](auto &files) { return config::delete_project(files, subject_of(options)); });
    });
}

int project_add_root(const ProjectOptions &options) {
    const std::string directory = options.folders.config();
    if (const auto status = options.is_dry_run ? describe_migrated_session(directory, options.operand, options.project)
                                               : add_migrated_session(directory, options.project, options.operand)) {
        return *status;
    }
    return change(options, "add-root", options.operand,
                  [&](auto &files) { return config::add_root(files, options.project, options.operand); });
}

int project_remove_root(const ProjectOptions &options) {
    return revoke_access(options, [&] {
        const auto status = options.is_dry_run
                                ? describe_migrated_session(options.folders.config(), options.operand, "")
                                : remove_migrated_session(options.folders.config(), options.project, options.operand,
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
        const auto status = options.is_dry_run ? describe_migrated_session(directory, options.operand, options.project)
                                               : move_migrated_session(directory, options.operand, options.project);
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

std::vector<std::string> name_projects_in_other_modes(const std::string &directory, policy::Mode mode,
                                                      const policy::Config &config) {
    std::vector<std::string> lines;
    for (const auto &[name, project] : config.projects) {
        const policy::Template *followed = config.template_of(project);
        const policy::Template *replaced = config.template_replaced_by(project);
        if (replaced != nullptr && replaced->directory == directory) {
            lines.push_back(
                fmt::format("{0} does not follow, and stays in mode {1}: its file replaces the template; `bulkhead "
                            "project follow {0}` joins them",
                            name, mode_name(project.mode)));
        } else if (followed != nullptr && followed->directory == directory && project.mode != mode) {
            lines.push_back(fmt::format(
                "{0} does not follow, and stays in mode {1}, which is set at {2}; remove that line for it to follow",
                name, mode_name(project.mode), project.mode_origin));
        }
    }
    return lines;
}

int project_set_mode(const ProjectOptions &options) {
    const auto mode = static_cast<policy::Mode>(std::ranges::find(policy::mode_names(), options.operand) -
                                                policy::mode_names().begin());
    ChangeOptions setting = change_options(options, "set-mode");
    if (options.project.starts_with('/')) {
        setting.find_warnings = std::bind_front(name_projects_in_other_modes, subject_of(options), mode);
    }
    const auto edit = [&](policy::ConfigFiles &files) -> Result<> {
        return TRY(config::ProjectFile::open(files, subject_of(options))).set_mode(mode);
    };
    return revoke_access(options, [&] { return change_config(options.folders.config(), edit, setting); });
}

// A path with variables is the operator's own choice, as one with --literal is.
Result<std::string> rule_to_allow(const ProjectOptions &options) {
    const std::string typed(trimmed(options.operand));
    const std::string path = TRY(normal_path(typed.starts_with("${HOME}") ? "/" + typed : typed));
    if (options.is_literal || path.find("${") != std::string::npos) {
        return options.project.starts_with('/') ? path : replaced(path, "${PROJECT}", options.project);
    }
    review::People people;
    const std::string real = site::resolve(path).path;
    const auto rule = review::Advisor(people).rule_for(real, options.writes, {});
    if (!rule) {
        return fail("{} is not granted: {}; --literal grants it to the whole project all the same", quote(path),
                    rule.error().message);
    }
    if (*rule != real) {
        notice(fmt::format("the rule is {}, so each user gets only their own; --literal gives all this one",
                           quote(policy::as_in_file(*rule))));
    }
    return *rule != real ? *rule : path;
}

int project_allow(const ProjectOptions &options) {
    const auto rule = rule_to_allow(options);
    const policy::Kind kind = options.writes ? policy::Kind::read_write : policy::Kind::read_only;
    return rule ? change_file(options, "allow", [&](auto &file) { return file.allow(kind, *rule); })
                : report(rule.error(), bad_input);
}

int project_follow(const ProjectOptions &options) {
    return revoke_access(options, [&] {
        return change_config(
            options.folders.config(), [&](auto &files) { return config::follow_template(files, options.project); },
            change_options(options, "follow"));
    });
}

int project_undo(const ProjectOptions &options) {
    const std::string directory = options.folders.config();
    config::Record last;
    const auto take_back = [&](policy::ConfigFiles &files) -> Result<> {
        last = TRY(config::last_change(TRY(config::read_history(directory))));
        return config::take_back(last, files);
    };
    ChangeOptions undoing = change_options(options, "undo");
    undoing.undone = &last;
    return revoke_access(options, [&] {
        const int status = change_config(directory, take_back, undoing);
        if (status == success) {
            notice(fmt::format("{}: {}", options.is_dry_run ? "this would undo" : "undone", quote(last.command)));
        }
        return status;
    });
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

std::pair<Command, ProjectOptions &> add_edit(Command &group, const char *name, int (*action)(const ProjectOptions &),
                                              const char *help) {
    auto [command, options] = group.add(name, action, help);
    options.folders.add_config_option(command);
    Option dry_run = command.flag("--dry-run", options.is_dry_run, "Only show who would gain and lose what");
    command.flag("--json", options.json, "Show that as JSON")->needs(dry_run);
    return {command, options};
}

void add_release_flag(Command &command, ProjectOptions &options) {
    command.flag("--release", options.releases, "Make the roots that this removes ordinary paths, and not hidden ones");
}

void add_apply(Command &group) {
    auto [command, options] = add_edit(group, "apply", project_apply, "Add projects or templates, or replace them");
    command.text("file", options.operand, "FILE", "A project file, or - for stdin")->required();
    command.flag("--new", options.is_new, "Refuse to replace one");
    add_release_flag(command, options);
}

std::pair<Command, ProjectOptions &> add_change(Command &group, const char *name, int (*action)(const ProjectOptions &),
                                                const char *help) {
    auto [command, options] = add_edit(group, name, action, help);
    command.text("project", options.project, "NAME", "The project, or a template's directory")->required();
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
    auto [release, release_options] =
        add_edit(group, "release", project_release, "Make a hidden root an ordinary path");
    release.text("path", release_options.operand, "PATH", help)->required();
    auto [move, options] =
        add_edit(group, "move-root", project_move_root, "Give a root, with its rules, to another project");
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
    add_project_queries(group);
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
    auto [allow, allow_options] = add_change(group, "allow", project_allow, "Let a project read a path");
    allow.text("path", allow_options.operand, "PATH", "It may have ${HOME}, ${USER} or ${PROJECT}")->required();
    allow.flag("--rw", allow_options.writes, "And write it");
    allow.flag("--literal", allow_options.is_literal,
               "Grant it as it is typed, even if it holds keys or a user's own files");
    auto [follow, follow_options] =
        add_change(group, "follow", project_follow, "Make a project follow its template again");
    add_kill_flag(follow, follow_options);
    auto [undo, undo_options] = add_edit(group, "undo", project_undo, "Take the last change back");
    add_kill_flag(undo, undo_options);
}

} // namespace bulkhead::cli
