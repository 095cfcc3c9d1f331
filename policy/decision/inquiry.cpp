#include "policy/decision/inquiry.h"

#include "policy/decision/explain.h"

namespace bulkhead::policy {

Question Inquiry::question() const {
    const std::map<std::string_view, Action> actions = {
        {"read", Action::read}, {"write", exists ? Action::write : Action::create}, {"connect", Action::connect}};
    return {.action = actions.contains(access) ? actions.at(access) : Action::execute, .path = path, .type = type};
}

Explanation explain(const Node &node, const Subject &subject, const Inquiry &inquiry) {
    Verdict verdict = decide(node, subject, inquiry.question());
    return {.project = subject.project,
            .path = inquiry.path,
            .allowed = !verdict.refuses(),
            .enforced = verdict.is_enforced,
            .reason = verdict.refuses() ? std::string(reason_name(verdict.reason)) : "",
            .owner_project = verdict.reason == BH_CROSS_PROJECT ? verdict.standing.owner->project : "",
            .rules = std::move(verdict.rules),
            .remedy = std::move(verdict.remedy)};
}

Explanation explain_data(const Node &node, const ProjectTerms &project, const Confinement &confinement,
                         const Inquiry &inquiry) {
    const Explanation whole = explain(node, make_subject(project, confinement, node.mounts), inquiry);
    return whole.allowed ? explain(node, make_subject(project.without_presets(), confinement, node.mounts), inquiry)
                         : whole;
}

} // namespace bulkhead::policy
