// Asks the decision about the workloads of a config folder, where none has to run.
#pragma once

#include "denials/denial.h"
#include "policy/decision/inquiry.h"
#include "review/people.h"
#include "site/site.h"

namespace bulkhead::review {

using namespace policy;

// What becomes of a call.
enum class Outcome { refused, recorded, allowed }; // a recorded one is let through by the project's mode
Outcome outcome_of(const Verdict &verdict);

struct Access {
    Outcome read = Outcome::refused, write = Outcome::refused;
    std::string rule; // that decides on reading

    [[nodiscard]] unsigned rights() const; // BH_READ and BH_WRITE, for the calls that go through
};

class Judge {
  public:
    Judge(const Config &config, const site::Site &site, const PathMap<AgentFile> &agent_files)
        : config(config), site(site), mounts_(site.mounts), agent_files_(agent_files) {}

    [[nodiscard]] Node node() const { return {site.owners, mounts_, agent_files_}; }
    [[nodiscard]] Subject subject_of(const Project &project, RuleSet grants = {}) const;
    // Presets are most of a project's rules, and seldom concern a path. So these leave them out where they do not.
    [[nodiscard]] Subject subject_at(const Project &project, const std::string &path) const;
    [[nodiscard]] Subject subject_without_presets(const Project &project) const;
    [[nodiscard]] Subject subject_of_presets(const Project &project) const;                       // with nothing else
    [[nodiscard]] bool have_presets_a_say(const Project &project, const std::string &path) const; // at or beneath it

    [[nodiscard]] Access access(const Subject &subject, const std::string &path, bool exists = true) const;

    // The verdict that the denied call would get now. None if its project is gone, or it is not about a file's rights.
    std::optional<Verdict> replay(const denials::Denial &denial, People &people);

    const Config &config;
    const site::Site &site;

  private:
    Mounts mounts_;
    const PathMap<AgentFile> &agent_files_;
    mutable std::map<std::vector<std::string>, Subject> presets_;
    std::map<std::tuple<std::string, int64_t, std::string>, Subject> subjects_; // by project, user and job
};

// The path that a rule would have to name.
std::string path_to_grant(const denials::Denial &denial);

} // namespace bulkhead::review
