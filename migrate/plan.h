// Which project each session goes to, and the checks for mistakes in the map.
#pragma once

#include "migrate/map.h"
#include "site/site.h"

namespace bulkhead::migrate {

inline constexpr const char *orphans = "orphans";
inline constexpr std::string_view unfinished = ".migrating-"; // the prefix of temporary names

struct Plan {
    std::string from, to;              // without symlinks
    SessionMap sessions;               // each session in the source, with its project
    std::vector<std::string> missing;  // mapped, and not in the source
    std::vector<std::string> unmapped; // in the source, with neither a row nor an owner
    std::set<std::string> linked;      // whose old path is a symlink to the new one

    [[nodiscard]] std::map<std::string, size_t> sizes() const; // by project
    [[nodiscard]] std::string root_of(const std::string &project) const { return to + "/" + project; }
    [[nodiscard]] std::string source() const { return from + "/sessions"; }
    [[nodiscard]] std::string sessions_of(const std::string &project) const { return root_of(project) + "/sessions"; }
};

// A session that the map gives no project stays its owner's.
Result<Plan> make_plan(const std::string &from, const std::string &to, const SessionMap &map, const site::Site &site);

// One sentence for each session, whole or unfinished, that lies in another project than the plan's.
Result<std::vector<std::string>> misplaced_sessions(const Plan &plan);

// Refuses a new project whose name differs from another's only in letter case or Unicode form: probably a typo.
Result<> check_project_names(const Plan &plan, const policy::Config &config);

// One sentence for each row that differs only in that way from a session, while the session goes to another project.
std::vector<std::string> misspelled_sessions(const Plan &plan, const SessionMap &map);

} // namespace bulkhead::migrate
