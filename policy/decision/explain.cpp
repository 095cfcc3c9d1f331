#include "policy/decision/explain.h"

#include "base/text.h"
#include "policy/decision/decide.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

constexpr std::array reasons = {"allowed",    "cross_project",    "lookup",       "read_only", "denied",
                                "no_execute", "undeclared",       "gains_rights", "protected", "escape",
                                "too_deep",   "unknown_location", "bad_binding",  "landlock"};
static_assert(reasons.size() == BH_REASONS);

Action action_of(const Question &question) {
    if (question.access == "write") {
        return question.exists ? Action::write : Action::create;
    }
    return question.access == "read" ? Action::read : Action::execute;
}

std::string moved(const std::string &path, const std::vector<View> &views, std::string View::*from,
                  std::string View::*to) {
    const View *nearest = nullptr;
    for (const View &view : views) {
        if (is_within(path, view.*from) && (nearest == nullptr || (view.*from).size() > (nearest->*from).size())) {
            nearest = &view;
        }
    }
    return nearest == nullptr ? path : nearest->*to + path.substr((nearest->*from).size());
}

void consult(const RuleSet &rules, const Question &question, const std::string &path, const std::string &where,
             Explanation &answer) {
    const Verdict verdict = decide({}, {"", {rules}}, action_of(question), path);
    const auto *rule = nearest(rules, verdict.refuses() ? verdict.path : path);
    if (verdict.refuses()) {
        answer.allowed = false;
        answer.reason = reason_name(verdict.reason);
        answer.rules.clear();
        // A new name is made by changing its directory.
        const std::string needed = action_of(question) == Action::create ? std::string(parent_of(path)) : path;
        answer.remedy = remedy(answer.reason, question.access, needed, verdict.rule, where);
    }
    answer.rules.push_back(rule == nullptr ? "none in " + where
                                           : fmt::format("{}: {} {}", rule->second.origin,
                                                         describe_rights(rule->second.rights), inert(rule->first)));
}

} // namespace

std::string behind_views(const std::string &path, const std::vector<View> &views) {
    return moved(path, views, &View::target, &View::source);
}

std::string through_views(const std::string &path, const std::vector<View> &views) {
    return moved(path, views, &View::source, &View::target);
}

std::string_view reason_name(unsigned reason) {
    return reason < reasons.size() ? reasons.at(reason) : "unknown";
}

std::string remedy(std::string_view reason, std::string_view access, const std::string &path, const std::string &rule,
                   const std::string &where) {
    const std::string grant =
        fmt::format("list {} under {} in {}", inert(path), access == "write" ? "read_write" : "read_only", where);
    const std::map<std::string_view, std::string> remedies = {
        {"cross_project",
         "no rule can allow it; to share the data, move it out of every project's roots and list it in each"},
        {"lookup", "none is needed: listing a directory looks at each root in it"},
        {"undeclared", grant},
        {"read_only", grant},
        {"denied", fmt::format("remove the rule at {}, or {}", rule, grant)},
        {"no_execute", fmt::format("remove the rule at {}, or {}", rule, grant)},
        {"gains_rights", "copy the file instead of moving or linking it"},
        {"protected",
         "a root, a narrower rule's path and the directories above them keep their names; do it from outside"},
        {"escape", access == "connect" ? fmt::format("list {} under sockets in {}", inert(path), where)
                                       : "no rule can allow it: it would lead out of the sandbox"},
        {"too_deep", fmt::format("keep files within {} levels of the top", int{BH_MAX_DEPTH})},
        {"unknown_location", "open the file by its path, not by a handle"},
        {"bad_binding", "restore the deleted project, or let only one project match the cgroup"},
        {"landlock", "start the sandbox again: under Landlock, rules do not widen while it runs"}};
    const auto found = remedies.find(reason);
    return found == remedies.end() ? "" : found->second;
}

Result<Explanation> explain(const Config &config, const Site &site, const Question &question) {
    const auto found = config.projects.find(question.project);
    const Project *project = found == config.projects.end() ? nullptr : &found->second;
    if (project == nullptr && !question.project.empty()) {
        return fail("there is no project {}", inert(question.project));
    }
    const std::string real = project == nullptr ? question.path : behind_views(question.path, project->views);
    Explanation answer{
        .project = question.project, .path = question.path, .enforced = project == nullptr || !project->audit};
    if (site.owners.is_foreign(question.project, real)) {
        const Owners::Root root = *site.owners.root_of(real);
        answer.allowed = false;
        answer.reason = reason_name(BH_CROSS_PROJECT);
        answer.owner_project = root.project;
        answer.rules = {fmt::format("{}: {} belongs to {}", root.origin, inert(root.path),
                                    root.project.empty() ? "no project yet" : root.project)};
        answer.remedy = root.project.empty()
                            ? fmt::format("bulkhead project add-root {} {}",
                                          project == nullptr ? "PROJECT" : project->name, inert(root.path))
                            : remedy(answer.reason, question.access, real, "", "");
        return answer;
    }
    if (project != nullptr) {
        RuleSet rules = compile_rules(with_private_mounted(site.entries_of(*project)));
        rules.insert(question.grants.begin(), question.grants.end());
        consult(rules, question, real, project->origin.substr(0, project->origin.rfind(':')), answer);
    }
    for (auto rules = question.sandboxes.begin(); answer.allowed && rules != question.sandboxes.end(); ++rules) {
        consult(*rules, question, question.path, "the sandbox's policy", answer);
    }
    return answer;
}

} // namespace bulkhead::policy
