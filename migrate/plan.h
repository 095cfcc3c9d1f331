// Where each session goes.
#pragma once

#include "migrate/map.h"
#include "policy/folder/config_files.h"

namespace bulkhead::migrate {

inline constexpr const char *orphans = "orphans";
inline constexpr std::string_view unfinished = ".migrating-"; // begins the name of whatever a run has yet to finish

struct Plan {
    std::string from, to;             // without symlinks
    SessionMap sessions;              // each that the source has, with its project
    std::vector<std::string> missing; // mapped, and not in the source

    [[nodiscard]] std::map<std::string, size_t> sizes() const; // by project
    [[nodiscard]] std::string root_of(const std::string &project) const { return to + "/" + project; }
    [[nodiscard]] std::string source() const { return from + "/sessions"; }
    [[nodiscard]] std::string sessions_of(const std::string &project) const { return root_of(project) + "/sessions"; }
};

Result<Plan> make_plan(const std::string &from, const std::string &to, const SessionMap &map);

// One sentence for each session that lies in another project than the plan's.
Result<std::vector<std::string>> misplaced_sessions(const Plan &plan);

// Gives each project its root and its view, and keeps whatever else its file says.
Result<> add_projects(const Plan &plan, policy::ConfigFiles &files);

} // namespace bulkhead::migrate
