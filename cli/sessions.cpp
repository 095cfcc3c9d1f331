#include "cli/sessions.h"

#include "api/client.h"
#include "base/text.h"
#include "cli/config_change.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "config/files.h"
#include "config/project_edit.h"
#include "migrate/ownership.h"
#include "migrate/sessions.h"

#include <algorithm>

namespace bulkhead::cli {
namespace {

using migrate::Session;

struct SessionLookup {
    policy::Config config;
    std::string path;
    std::optional<Session> session; // an existing one at that path, by preference the named project's
    bool is_ambiguous = false;
};

// A command must not cost more with more projects, so one project's own file is read first.
Result<SessionLookup> look_up_session(const std::string &directory, const std::string &written,
                                      const std::string &project = "") {
    std::string path = TRY(normal_path(written));
    if (path == "/" || name_of(parent_of(path)) != "sessions") {
        return fail("it is no session");
    }
    if (const auto own = config::read_own_file(directory, project); own) {
        const policy::Project written =
            TRY(policy::parse_project(TRY(policy::parse_yaml(own->texts.begin()->second, ""))));
        if (!migrate::session_at(written, path) && (written.follows.empty() || !is_within(path, written.follows))) {
            return fail("the project is not migrated");
        }
    }
    policy::Config config = TRY(config::load_config(directory));
    std::vector<Session> found = migrate::find_sessions(config, path);
    std::ranges::stable_partition(found, [&](const Session &each) { return each.project() == project; });
    return SessionLookup{std::move(config), std::move(path),
                         found.empty() ? std::nullopt : std::optional(found.front()), found.size() > 1};
}

int complete_move(const std::string &directory, const Session &from, const Session &to, const std::string &command) {
    if (const auto moved = move_files(from, to); !moved) {
        return report(moved.error(), failure);
    }
    notice(fmt::format("the session is now at {}", quote(to.path())));
    return change_config(directory, [&](auto &files) { return finish_move(from, files); }, {.command = command});
}

int move(const std::string &directory, const SessionLookup &lookup, const std::string &project,
         const std::string &command = "") {
    const Session &from = *lookup.session;
    if (from.project() == project) {
        const auto earlier = unfinished_move_to(lookup.config, from);
        return earlier ? complete_move(directory, *earlier, from, command) : finish_interrupted_change(directory);
    }
    const Session to = from.in(project);
    const int status = change_config(directory, [&](auto &files) { return prepare_move(from, to, files); });
    return status == success ? complete_move(directory, from, to, command) : status;
}

// Moving a directory would take along another project's root inside it.
Result<> check_contents(const policy::Config &config, const Session &session) {
    const auto conflicts = TRY(find_foreign_trees(session.layout, TRY(site::resolve_site(config))));
    if (!conflicts.empty()) {
        return fail("{}, so the session cannot go to project {}", conflicts.front().description, session.project());
    }
    return {};
}

} // namespace

std::optional<int> describe_migrated_session(const std::string &directory, const std::string &path,
                                             const std::string &to) {
    const auto lookup = look_up_session(directory, path);
    const auto fresh = lookup && lookup->config.find(to)
                           ? migrate::session_at(lookup->config.projects.at(to), lookup->path)
                           : std::nullopt;
    if (!lookup || (!lookup->session && !fresh)) {
        return std::nullopt;
    }
    const Session target = lookup->session ? lookup->session->in(to.empty() ? migrate::orphans : to) : *fresh;
    fmt::print("The session would move to {}. Project {} would gain it{}.\n", quote(target.path()), target.project(),
               lookup->session ? fmt::format(", and project {} would lose it", lookup->session->project()) : "");
    return success;
}

std::optional<int> add_migrated_session(const std::string &directory, const std::string &project,
                                        const std::string &path) {
    const auto lookup = look_up_session(directory, path, project);
    const auto session = lookup && lookup->config.find(project)
                             ? migrate::session_at(lookup->config.projects.at(project), lookup->path)
                             : std::nullopt;
    if (!session || session->old_path() != lookup->path) {
        return std::nullopt;
    }
    const auto root = policy::declared_owners(lookup->config).value_or(policy::Owners()).root_of(lookup->path);
    if (lookup->session && (lookup->session->project() == project || lookup->session->project() == migrate::orphans)) {
        const int status = move(directory, *lookup, project);
        const bool may_link = lookup->session->project() == project && (!root || root->project.empty());
        return status == success && may_link ? status_of(finish_take_in(*session)) : status;
    }
    if (const std::string owner =
            lookup->session ? lookup->session->project() : root.value_or(policy::Owners::Root()).project;
        !owner.empty() && owner != project) {
        return report({fmt::format("{} overlaps a session of project {}; see `bulkhead project move-root`",
                                   quote(lookup->path), owner)},
                      bad_input);
    }
    if (const auto checked = check_contents(lookup->config, *session); !checked) {
        return report(checked.error(), bad_input);
    }
    if (const auto taken = take_in(*session); !taken) {
        return report(taken.error(), failure);
    }
    notice(fmt::format("the project is migrated, so the session is now at {}, and its old path is a symlink",
                       quote(session->path())));
    return success;
}

std::optional<int> remove_migrated_session(const std::string &directory, const std::string &project,
                                           const std::string &path, const std::string &command) {
    const auto lookup = look_up_session(directory, path, project);
    if (!lookup || !lookup->session || project == migrate::orphans) {
        return std::nullopt;
    }
    // In `orphans`, it may be where this command left it when it was interrupted.
    const auto from = lookup->session->project() == migrate::orphans
                          ? unfinished_move_to(lookup->config, *lookup->session)
                          : lookup->session;
    return from && from->project() == project ? std::optional(move(directory, *lookup, migrate::orphans, command))
                                              : std::nullopt;
}

std::optional<int> move_migrated_session(const std::string &directory, const std::string &path, const std::string &to) {
    const api::FilesRequest request{.root = normal_path(path).value_or("")};
    const auto list = agent_follows(directory) ? ask(request) : fail("no agent knows the root's owner");
    const auto lookup = look_up_session(directory, path, list ? list->owner : "");
    if (lookup && lookup->is_ambiguous) {
        return report({fmt::format("several projects have a session at {}; name one by its new path, such as {}",
                                   quote(lookup->path), quote(lookup->session->path()))},
                      bad_input);
    }
    return lookup && lookup->session ? std::optional(move(directory, *lookup, to)) : std::nullopt;
}

} // namespace bulkhead::cli
