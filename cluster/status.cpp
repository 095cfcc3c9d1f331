#include "cluster/status.h"

#include "base/text.h"

#include <algorithm>

namespace bulkhead::cluster {
namespace {

constexpr size_t most_named = 3;

Json condition(const Json &project, const char *type, bool is_true, const char *reason, const std::string &message) {
    const Json &before = condition_in(field_at(project, "/status"), type);
    const char *status = is_true ? "True" : "False";
    return {{"type", type},
            {"status", status},
            {"reason", reason},
            {"message", message.substr(0, 4096)},
            {"observedGeneration", number_at(project, "/metadata/generation")},
            {"lastTransitionTime",
             text_at(before, "/status") == status ? text_at(before, "/lastTransitionTime") : current_time()}};
}

} // namespace

const Json &condition_in(const Json &status, const char *type) {
    static const Json none;
    const Json &conditions = field_at(status, "/conditions");
    const auto found =
        std::ranges::find_if(conditions, [&](const Json &each) { return text_at(each, "/type") == type; });
    return found != conditions.end() ? *found : none;
}

NodeReport NodeReport::in(const Json &object) {
    return {to_integer<uint64_t>(text_at(object, "/status/version")).value_or(0), text_at(object, "/status/problem"),
            map_at(object, "/status/refused"), map_at(object, "/status/notes")};
}

Json NodeReport::status() const {
    return {{"version", std::to_string(version)}, {"problem", problem}, {"refused", refused}, {"notes", notes}};
}

Nodes::Nodes(const std::map<std::string, Json> &pods, const std::map<std::string, Json> &reports) {
    for (const auto &[name, pod] : pods) {
        const std::string node = text_at(pod, "/spec/nodeName");
        if (node.empty()) {
            continue;
        }
        count_++;
        const auto found = reports.find(name);
        NodeReport report = found != reports.end() ? NodeReport::in(found->second)
                                                   : NodeReport{.problem = "its agent has not reported yet"};
        if (report.problem.empty() && text_at(condition_in(field_at(pod, "/status"), "Ready"), "/status") != "True") {
            report.problem = "its agent's pod is not ready";
        }
        if (!report.problem.empty()) {
            failing_.push_back({node, report.problem});
            continue;
        }
        working_.push_back({node, "it has not taken the project yet", report.version});
        for (const auto &[project, cause] : report.refused) {
            refusals_[project].push_back({node, cause, report.version});
        }
        for (const auto &[project, note] : report.notes) {
            notes_[project].push_back({node, note});
        }
    }
    std::ranges::stable_sort(working_, {}, &Remark::version);
}

Json Nodes::status_of(const Json &project, const std::string &refusal, uint64_t version) const {
    const std::string name = name_in(project);
    std::vector<std::string> nodes;
    std::vector<std::string> causes;
    const auto name_first = [&](std::span<const Remark> remarks) {
        for (const Remark &remark : remarks.first(std::min(remarks.size(), most_named - nodes.size()))) {
            nodes.push_back(remark.node);
            causes.push_back(fmt::format("{}: {}", remark.node, remark.text));
        }
        return remarks.size();
    };
    Remarks refusing;
    if (const auto found = refusals_.find(name); found != refusals_.end()) {
        std::ranges::copy_if(found->second, std::back_inserter(refusing),
                             [&](const Remark &each) { return each.version >= version; });
    }
    size_t failing = name_first(refusing);
    failing += name_first(failing_);
    const size_t behind =
        name_first({working_.begin(), std::ranges::lower_bound(working_, version, {}, &Remark::version)});

    const bool is_accepted = refusal.empty();
    const size_t enforcing = is_accepted ? count_ - failing - behind : 0;
    const auto enforced = [&]() -> Json {
        if (!is_accepted) {
            return condition(project, "Enforced", false, "NotAccepted", "this spec is not accepted");
        }
        if (count_ == 0) {
            return condition(project, "Enforced", false, "NoNodes", "no node has a pod of the agent");
        }
        if (enforcing != count_) {
            return condition(project, "Enforced", false, failing != 0 ? "NodesFailing" : "Pending",
                             joined(causes, "; "));
        }
        const auto notes = notes_.find(name);
        return notes == notes_.end()
                   ? condition(project, "Enforced", true, "Enforced", "")
                   : condition(project, "Enforced", true, "EnforcedWithNotes",
                               fmt::format("{}: {}", notes->second.front().node, notes->second.front().text));
    };
    return {{"conditions",
             {condition(project, "Accepted", is_accepted, is_accepted ? "Accepted" : "Refused", refusal), enforced()}},
            {"nodes", count_},
            {"enforcingNodes", enforcing},
            {"failingNodes", is_accepted ? joined(nodes, ",") : ""}};
}

} // namespace bulkhead::cluster
