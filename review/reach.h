// Who can reach a path, and what a user can reach.
#pragma once

#include "review/judge.h"
#include "review/unix_rights.h"

namespace bulkhead::review {

// One user, or one kind of workload, of a project whose rules let it at the path.
struct Reach {
    std::string project, path;
    std::string user;      // empty for `workloads`
    std::string workloads; // whose users are unknown, like "pods in namespace ml"
    Access access;         // by the project's rules and mode
    unsigned rights = 0;   // what Unix modes leave of that, for a user
};

using ProjectFilter = std::function<bool(const Project &)>;

// The path has no symlink.
std::vector<Reach> who_reaches(const Judge &judge, People &people, const std::string &path, const UnixRights &modes,
                               const ProjectFilter &is_shown);

// One for each path that the rules of the user's projects name, beside the presets'. Where the mode lets through what
// no rule names, there is one for / too.
std::vector<Reach> reach_of_user(const Judge &judge, People &people, const os::User &user);

// The rules that would give the path to the job with some id, which `who_reaches` cannot know.
std::vector<std::string> rules_for_jobs_at(const Config &config, const std::string &path);

// The processes to which no project's rules apply, one phrase for each kind.
std::vector<std::string> outside_the_boundary(const Settings &settings, bool is_owned);

} // namespace bulkhead::review
