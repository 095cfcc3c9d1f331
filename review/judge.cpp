#include "review/judge.h"

#include "base/text.h"
#include "policy/decision/patterns.h"
#include "policy/decision/place.h"

#include <algorithm>

namespace bulkhead::review {
namespace {

constexpr size_t most_subjects = 1024;

std::optional<Question> question_of(const denials::Denial &denial) {
    const auto path = normal_path(denial.path_for_rules());
    if (!path || denial.partial || denial.reason == "lookup" || denial.reason == "gains_rights") {
        return std::nullopt;
    }
    Question question = Inquiry{denial.access, *path}.question();
    if (denial.reason == "protected") {
        question.action = Action::remove;
    } else if (denials::changes_directory(denial)) {
        question.action = Action::create;
    } else if (denial.operation == "stat" && denial.reason == "cross_project") {
        question.action = Action::inspect;
    }
    return question;
}

} // namespace

Outcome outcome_of(const Verdict &verdict) {
    if (!verdict.refuses()) {
        return Outcome::allowed;
    }
    return verdict.is_enforced ? Outcome::refused : Outcome::recorded;
}

unsigned Access::rights() const {
    return (read != Outcome::refused ? BH_READ : 0) | (write != Outcome::refused ? BH_WRITE : 0);
}

Subject Judge::subject_of(const Project &project, RuleSet grants) const {
    return make_subject(site.terms_of(project), {std::move(grants)}, mounts_);
}

Subject Judge::subject_without_presets(const Project &project) const {
    Project bare = project;
    bare.filesystem.presets.clear();
    return subject_of(bare);
}

Subject Judge::subject_of_presets(const Project &project) const {
    Project bare{.name = project.name, .mode = project.mode};
    bare.filesystem.presets = project.filesystem.presets;
    Entries entries = site::resolve_for_project(bare.entries(), site.resolutions).entries;
    return make_subject({project.name, project.mode, std::move(entries)}, {}, mounts_);
}

bool Judge::have_presets_a_say(const Project &project, const std::string &path) const {
    const auto [presets, is_new] = presets_.try_emplace(project.filesystem.presets);
    if (is_new) {
        presets->second = subject_of_presets(project);
    }
    const RuleSet &rules = *presets->second.project_rules;
    const Place place(mounts_.fs_paths_to(path), mounts_, site.owners.snapshot_names());
    return !place.nearest_rule(rules).path.empty() || any_within(rules, path, [](const Rule &) { return true; }) ||
           !patterns_above(rules, path).empty();
}

Subject Judge::subject_at(const Project &project, const std::string &path) const {
    return have_presets_a_say(project, path) ? subject_of(project) : subject_without_presets(project);
}

Access Judge::access(const Subject &subject, const std::string &path, bool exists) const {
    const Verdict reading = decide(node(), subject, {Action::read, path});
    if (outcome_of(reading) == Outcome::refused) { // no rule gives only the right to write
        return {.rule = joined(reading.rules, "; ")};
    }
    Access found{outcome_of(reading),
                 outcome_of(decide(node(), subject, {exists ? Action::write : Action::create, path}))};
    if (found.read == Outcome::recorded) {
        found.rule = fmt::format("none, but mode {} lets it through", mode_name(subject.mode));
    } else {
        found.rule = joined(reading.rules, "; ") +
                     (found.write == Outcome::recorded
                          ? fmt::format(", and mode {} lets writes through", mode_name(subject.mode))
                          : "");
    }
    return found;
}

std::optional<Verdict> Judge::replay(const denials::Denial &denial, People &people) {
    const auto found = config.projects.find(denial.project);
    const auto question = question_of(denial);
    if (found == config.projects.end() || !question) {
        return std::nullopt;
    }
    const Project &project = found->second;
    const People::Person user =
        !project.job_entries.empty() && denial.pod.empty() ? people.with_id(denial.uid) : nullptr;
    const bool has_job_rules = std::ranges::any_of(
        project.job_entries, [](const Entry &entry) { return entry.path.find("${JOB_ID}") != std::string::npos; });
    if (subjects_.size() >= most_subjects) {
        subjects_.clear();
    }
    const auto [subject, is_new] = subjects_.try_emplace(
        {project.name, user != nullptr ? int64_t{denial.uid} : -1, has_job_rules ? denial.job : ""});
    if (is_new) {
        RuleSet grants;
        if (user != nullptr && !denial.job.empty()) {
            const Variables variables = {{"USER", user->name}, {"HOME", user->home}, {"JOB_ID", denial.job}};
            grants = site::job_rules(site, project, variables, {}).value_or(RuleSet());
        } else if (user != nullptr) {
            grants = site::grants_beside(site, project, site::personal_entries(project.job_entries, *user));
        }
        subject->second = subject_of(project, std::move(grants));
    }
    return decide(node(), subject->second, *question);
}

std::string path_to_grant(const denials::Denial &denial) {
    const std::string &path = denial.path_for_rules();
    return denials::changes_directory(denial) ? std::string(parent_of(path)) : path;
}

} // namespace bulkhead::review
