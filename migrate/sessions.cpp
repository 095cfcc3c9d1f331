#include "migrate/sessions.h"

#include "base/text.h"
#include "config/files.h"
#include "config/project_edit.h"
#include "migrate/migrate.h"
#include "migrate/projects.h"
#include "policy/decision/patterns.h"

#include <algorithm>

namespace bulkhead::migrate {
namespace {

bool is_symlink(const std::string &path) {
    return Entry{AT_FDCWD, path}.link_target().has_value();
}

Result<> link_old_path(const Session &session) {
    const Entry staged{AT_FDCWD, child_of(session.layout.source(), std::string(unfinished) + session.name()),
                       session.old_path()};
    TRY(staged.remove_tree());
    TRY(staged.expect(symlink(session.path().c_str(), staged.name.c_str()), "make the symlink"));
    return staged.expect(rename(staged.name.c_str(), session.old_path().c_str()), "make the symlink");
}

// rename(2) replaces at most an empty directory.
Result<> move(const std::string &from, const std::string &to) {
    return rename(from.c_str(), to.c_str()) == 0 ? Result<>()
                                                 : fail_errno("cannot move {} to {}", quote(from), quote(to));
}

// Syncs the parent directory, before a later change that would be wrong if a crash undid the rename.
Result<> sync_name(const std::string &path) {
    const Entry directory{AT_FDCWD, std::string(parent_of(path))};
    return directory.expect(fsync(TRY(directory.open(O_DIRECTORY)).get()) == 0 || errno == EINVAL ? 0 : -1, "sync");
}

// Moves an empty session across filesystems. The new directory is renamed into place once it has its owner and mode.
Result<> recreate(const Entry &old, const struct stat &status, const Session &session) {
    const Entry staged{AT_FDCWD, child_of(parent_of(session.path()), std::string(unfinished) + session.name()),
                       session.path()};
    TRY(staged.remove_tree());
    TRY(staged.expect(mkdir(staged.name.c_str(), 0700), "make"));
    TRY(staged.set_metadata(status, TRY(old.attributes())));
    TRY(move(staged.name, session.path()));
    return old.expect(rmdir(old.name.c_str()), "remove");
}

Result<> copy_rules(const policy::Project &holder, const std::string &from, const std::string &to,
                    config::ProjectFile &file) {
    for (const policy::Entry &rule : holder.written_filesystem().entries) {
        if (is_within(policy::place_of(rule.path), from)) {
            TRY(file.add_rule(rule.kind, rebased(rule.path, from, to)));
        } else if (policy::is_pattern(rule.path) && is_within(from, policy::place_of(rule.path)) &&
                   holder.name != file.project().name) {
            TRY(file.add_rule(rule.kind, to + rule.path.substr(rule.path.find("//"))));
        }
    }
    return file.add_recorded_of(holder, from, to);
}

Result<> remove_references(config::ProjectFile &file, const std::string &path) {
    const auto is_inside = [&](std::string_view place) { return is_within(place, path); };
    TRY(file.remove_shares(is_inside));
    TRY(file.remove_recorded(is_inside));
    TRY(file.remove_rules(is_inside));
    return file.remove_roots(is_inside);
}

} // namespace

std::optional<Session> session_at(const policy::Project &project, const std::string &path) {
    for (const policy::View &view : project.views) {
        const std::string_view root = parent_of(view.source);
        Session session{{std::string(parent_of(view.target)),
                         std::string(parent_of(root)),
                         {{std::string(name_of(path)), project.name}}}};
        if (session.layout.source() == view.target && session.layout.sessions_of(project.name) == view.source &&
            std::ranges::count(project.roots, root, &policy::Entry::path) != 0 &&
            (path == session.old_path() || path == session.path())) {
            return session;
        }
    }
    return std::nullopt;
}

std::vector<Session> find_sessions(const policy::Config &config, const std::string &path) {
    std::vector<Session> found;
    for (const auto &[name, project] : config.projects) {
        if (auto session = session_at(project, path);
            session && !is_symlink(session->layout.sessions_of(name)) && Entry{AT_FDCWD, session->path()}.status()) {
            found.push_back(std::move(*session));
        }
    }
    return found;
}

Result<> take_in(const Session &session) {
    const Entry old{AT_FDCWD, session.old_path()};
    const Entry target{AT_FDCWD, session.path()};
    TRY(make_directories(session.layout)); // which refuses a symlink in place of one
    const auto status = old.status();
    if (status && !S_ISDIR(status->st_mode)) {
        return fail("{} is not a directory", quote(old.name));
    }
    auto moved = status ? move(old.name, target.name) : target.expect(mkdir(target.name.c_str(), 0777), "make");
    if (!moved && moved.error().code == EXDEV) {
        if (!TRY(old.names()).empty()) {
            return fail("{}; add a session while it is empty, or copy it with `bulkhead migrate`",
                        moved.error().message);
        }
        TRY(recreate(old, *status, session));
    } else if (!moved) {
        return moved;
    }
    return finish_take_in(session);
}

Result<> finish_take_in(const Session &session) {
    TRY(sync_name(session.path()));
    const Entry old{AT_FDCWD, session.old_path()};
    if (rmdir(old.name.c_str()) == 0 || errno == ENOENT) {
        return link_old_path(session);
    }
    return errno == ENOSPC || errno == EIO ? old.expect(-1, "remove") : Result<>();
}

Result<> prepare_move(const Session &from, const Session &to, policy::ConfigFiles &files) {
    const policy::Config config = TRY(config::parse_config(files));
    const policy::Project &holder = *TRY(config.find(from.project()));
    if (to.project() != orphans) {
        TRY(config.find(to.project()));
    }
    TRY(add_projects(to.layout, files));
    const bool is_old_root = std::ranges::count(holder.roots, from.old_path(), &policy::Entry::path) != 0;
    const bool has_old_copy = is_old_root && !is_symlink(from.old_path());
    if (has_old_copy) {
        TRY(config::move_root(files, from.old_path(), to.project()));
    }

    config::ProjectFile old_owner = TRY(config::ProjectFile::open(files, from.project()));
    config::ProjectFile new_owner = TRY(config::ProjectFile::open(files, to.project()));
    if (!has_old_copy) { // through the symlink, they would point into the other project's root
        TRY(copy_rules(holder, from.old_path(), from.path(), old_owner));
        TRY(remove_references(old_owner, from.old_path()));
    }
    return copy_rules(old_owner.project(), from.path(), to.path(), new_owner);
}

Result<> move_files(const Session &from, const Session &to) {
    TRY(make_directories(to.layout));
    if (Entry{AT_FDCWD, from.path()}.status() || !Entry{AT_FDCWD, to.path()}.status()) {
        TRY(move(from.path(), to.path()));
    }
    TRY(sync_name(to.path()));
    return is_symlink(to.old_path()) ? link_old_path(to) : Result<>();
}

Result<> finish_move(const Session &from, policy::ConfigFiles &files) {
    config::ProjectFile old_owner = TRY(config::ProjectFile::open(files, from.project()));
    return remove_references(old_owner, from.path());
}

std::optional<Session> unfinished_move_to(const policy::Config &config, const Session &to) {
    const std::string link = Entry{AT_FDCWD, to.old_path()}.link_target().value_or("");
    for (const auto &[name, project] : config.projects) {
        Session from = to.in(name);
        const auto is_inside = [path = from.path()](const auto &each) {
            return is_within(policy::place_of(each.path), path);
        };
        const bool is_named = link == from.path() || std::ranges::any_of(project.roots, is_inside) ||
                              std::ranges::any_of(project.shares, is_inside) ||
                              std::ranges::any_of(project.recorded, is_inside) ||
                              std::ranges::any_of(project.written_filesystem().entries, is_inside);
        if (!is_named) {
            continue;
        }
        if (const auto status = Entry{AT_FDCWD, from.path()}.status(); !status && status.error().code == ENOENT) {
            return from;
        }
    }
    return std::nullopt;
}

} // namespace bulkhead::migrate
