// After a migration a session is no root. It belongs to the project in whose directory it lies, so it changes owner by
// moving. Its old path is the one at which that project's view shows it.
#pragma once

#include "migrate/plan.h"

namespace bulkhead::migrate {

struct Session {
    Plan layout; // with this session alone, and the project that has it

    [[nodiscard]] const std::string &name() const { return layout.sessions.begin()->first; }
    [[nodiscard]] const std::string &project() const { return layout.sessions.begin()->second; }
    [[nodiscard]] std::string old_path() const { return child_of(layout.source(), name()); }
    [[nodiscard]] std::string path() const { return child_of(layout.sessions_of(project()), name()); }
    [[nodiscard]] Session in(const std::string &other) const { return {{layout.from, layout.to, {{name(), other}}}}; }
};

// Whether the path, old or new, is one that a session of this project would have.
std::optional<Session> session_at(const policy::Project &project, const std::string &path);
// The existing sessions at that path. An old path can have several, since a workload may make any name in its project.
std::vector<Session> find_sessions(const policy::Config &config, const std::string &path);

// Moves a new session from its old path into its project's directory, and leaves a symlink. A missing one is made.
Result<> take_in(const Session &session);
// Completes a take_in() that stopped after the move. An old path that holds files is left alone.
Result<> finish_take_in(const Session &session);

// The three steps of a move. The session has one owner, and its rules, before and after each.
Result<> prepare_move(const Session &from, const Session &to, policy::ConfigFiles &files);
Result<> move_files(const Session &from, const Session &to);
Result<> finish_move(const Session &from, policy::ConfigFiles &files);

// Where the session was, if a move stopped after its directory had left: that project's file, or the symlink at the old
// path, still names the place. move_files() and finish_move() complete such a move.
std::optional<Session> unfinished_move_to(const policy::Config &config, const Session &to);

} // namespace bulkhead::migrate
