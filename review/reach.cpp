#include "review/reach.h"

#include "base/text.h"
#include "policy/decision/patterns.h"

#include <algorithm>

namespace bulkhead::review {
namespace {

std::vector<std::string> workloads_matching(const Selectors &selectors, bool with_accounts) {
    std::vector<std::string> kinds;
    for (const std::string &account : with_accounts ? selectors.slurm_accounts : std::vector<std::string>()) {
        kinds.push_back("jobs of account " + quote(account));
    }
    for (const std::string &pattern : selectors.cgroups) {
        kinds.push_back("cgroups " + quote(pattern));
    }
    for (const PodSelector &pods : selectors.kubernetes) {
        kinds.push_back(fmt::format("{}pods{}", pods.labels.empty() ? "" : "labelled ",
                                    pods.name_space.empty() ? "" : " in namespace " + quote(pods.name_space)));
    }
    return kinds;
}

// Finds the users to whom a project's rules with ${USER} or ${HOME} give the path.
class PersonalRules {
  public:
    PersonalRules(const Judge &judge, std::string path) : judge_(judge), path_(std::move(path)) {}

    // Empty unless they have a say. The labs of a template have the same rules, so each user's are resolved once.
    Entries of(const Project &project, const os::User &user) {
        Entries found;
        for (const Entry &rule : project.job_entries) {
            const auto [known, is_new] = known_.try_emplace({user.credentials.uid, rule.kind, rule.path});
            if (is_new) {
                const Subject alone{.project = project.name,
                                    .mode = Mode::audit,
                                    .project_rules = compile_rules(site::personal_entries({rule}, user))};
                known->second = (decide(judge_.node(), alone, {Action::read, path_}).standing.rights & BH_READ) != 0;
            }
            if (known->second) {
                return site::personal_entries(project.job_entries, user);
            }
        }
        return found;
    }

  private:
    const Judge &judge_;
    std::string path_;
    std::map<std::tuple<uid_t, Kind, std::string>, bool> known_;
};

class Search {
  public:
    Search(const Judge &judge, People &people, const std::string &path, const UnixRights &modes)
        : judge_(judge), people_(people), path_(path), modes_(modes), personal_(judge, path) {}

    void add_project(const Project &project) {
        const Access common = judge_.access(judge_.subject_at(project, path_), path_, modes_.status() != nullptr);
        if (common.rights() == 0 && project.job_entries.empty()) {
            return;
        }
        const size_t before = found.size();
        const std::vector<People::Person> users = people_.users_of(project);
        for (const People::Person user : users) {
            add_user(project, *user, own_access(project, *user).value_or(common));
        }
        const bool has_unknown_users = !project.match.slurm_accounts.empty() && !people_.knows_accounts();
        for (const uid_t owner : has_unknown_users ? modes_.owners() : std::vector<uid_t>()) {
            const People::Person user = people_.with_id(owner);
            const bool is_new = user != nullptr && std::ranges::count(users, user) == 0 &&
                                std::ranges::count(found.begin() + static_cast<ptrdiff_t>(before), found.end(),
                                                   user->name, &Reach::user) == 0;
            if (const auto access = is_new ? own_access(project, *user) : std::nullopt) {
                add_user(project, *user, *access, "if in its Slurm account");
            }
        }
        std::vector<std::string> kinds = workloads_matching(project.match, has_unknown_users);
        if (kinds.empty() && found.size() == before) {
            kinds.emplace_back("what root starts in it");
        }
        for (std::string &kind : common.rights() != 0 ? kinds : kinds = {}) {
            found.push_back({project.name, path_, "", std::move(kind), common, common.rights()});
        }
    }

    std::vector<Reach> found;

  private:
    std::optional<Access> own_access(const Project &project, const os::User &user) {
        const Entries own = personal_.of(project, user);
        if (own.empty()) {
            return std::nullopt;
        }
        return judge_.access(judge_.subject_of(project, site::grants_beside(judge_.site, project, own)), path_,
                             modes_.status() != nullptr);
    }

    void add_user(const Project &project, const os::User &user, const Access &access, const char *condition = "") {
        if (access.rights() != 0) {
            found.push_back(
                {project.name, path_, user.name, condition, access, access.rights() & modes_.of(user.credentials)});
        }
    }

    const Judge &judge_;
    People &people_;
    const std::string &path_;
    const UnixRights &modes_;
    PersonalRules personal_;
};

} // namespace

std::vector<Reach> who_reaches(const Judge &judge, People &people, const std::string &path, const UnixRights &modes,
                               const ProjectFilter &is_shown) {
    Search search(judge, people, path, modes);
    for (const auto &[name, project] : judge.config.projects) {
        if (is_shown(project)) {
            search.add_project(project);
        }
    }
    return std::move(search.found);
}

std::vector<Reach> reach_of_user(const Judge &judge, People &people, const os::User &user) {
    std::vector<Reach> found;
    for (const auto &[name, project] : judge.config.projects) {
        if (!people.works_in(user, project)) {
            continue;
        }
        const Subject subject = judge.subject_of(
            project, site::grants_beside(judge.site, project, site::personal_entries(project.job_entries, user)));
        if (project.mode != Mode::enforce) {
            const char *rule = project.mode == Mode::audit
                                   ? "mode audit lets all through, in other projects' roots too"
                                   : "mode ownership lets all through, except in other projects' roots";
            found.push_back(
                {name, "/", user.name, "", {Outcome::recorded, Outcome::recorded, rule}, BH_READ | BH_WRITE});
        }
        for (const auto &[path, rule] : *subject.project_rules) {
            if (rule.from_preset || is_pattern(path)) {
                continue;
            }
            const Access access = judge.access(subject, path);
            const auto modes = UnixRights::at(path);
            found.push_back(
                {name, path, user.name, "", access, access.rights() & (modes ? modes->of(user.credentials) : 0)});
        }
    }
    return found;
}

std::vector<std::string> rules_for_jobs_at(const Config &config, const std::string &path) {
    std::set<std::string> rules;
    for (const auto &[name, project] : config.projects) {
        for (const Entry &rule : project.job_entries) {
            const std::string_view fixed = std::string_view(rule.path).substr(0, rule.path.find("${"));
            if (rule.path.find("${JOB_ID}") != std::string::npos && path.starts_with(fixed)) {
                rules.insert(fmt::format("{}: {}", rule.origin, quote(as_in_file(rule.path))));
            }
        }
    }
    return {rules.begin(), rules.end()};
}

std::vector<std::string> outside_the_boundary(const Settings &settings, bool is_owned) {
    std::vector<std::string> kinds = {"root",
                                      settings.guards_logins && is_owned
                                          ? "the node's services"
                                          : "every process that is in no project, such as a login shell",
                                      "every machine that mounts the storage and runs no agent"};
    if (settings.unmatched_jobs == Unmatched::left_alone ||
        (settings.unmatched_jobs == Unmatched::guarded && !is_owned)) {
        kinds.emplace_back("Slurm jobs that match no project");
    }
    for (const std::string &kind : workloads_matching(settings.exempt, true)) {
        kinds.push_back(kind + ", which are exempt");
    }
    return kinds;
}

} // namespace bulkhead::review
