#include "cli/why_advice.h"

#include "base/text.h"
#include "policy/decision/network.h"
#include "review/advice.h"

#include <algorithm>

namespace bulkhead::cli {

std::string remedy_for(const policy::Explanation &verdict, const std::string &access, const std::string &path) {
    if (std::ranges::count(policy::network_reason_names(), verdict.reason) != 0 && !verdict.reason.empty()) {
        return policy::network_remedy(verdict.reason, path, verdict.rules.empty() ? "" : verdict.rules.front());
    }
    const bool is_foreign = !verdict.owner_project.empty() && verdict.owner_project != verdict.project;
    if (is_foreign && !verdict.project.empty() && verdict.reason != "lookup" && verdict.reason != "gains_rights") {
        if (verdict.reason == "cross_project") {
            return policy::remedy_by_share(verdict.owner_project, path, verdict.project);
        }
        if (verdict.rules.empty() && verdict.reason == "read_only") {
            return policy::beyond_share;
        }
    }
    if (verdict.reason == policy::reason_name(BH_UNLISTED_ADDRESS)) {
        return policy::remedy(verdict.reason, access, path, "", "project " + verdict.project);
    }
    const std::string where =
        verdict.project.empty() ? policy::sandbox_file
                                : fmt::format("project {}, and in the sandbox's policy if it has one", verdict.project);
    return policy::remedy(verdict.reason, access, path, verdict.rules.empty() ? "" : verdict.rules.front(), where);
}

std::string project_advice(const policy::Explanation &verdict, const Refused &refused) {
    if (verdict.project.empty() || !verdict.remedy.starts_with("list ") || refused.access == "connect" ||
        !normal_path(refused.path)) {
        return verdict.remedy;
    }
    review::People people;
    const bool writes = refused.access == "write";
    const auto rule = review::Advisor(people).rule_for(
        refused.path, writes, {refused.user ? people.with_id(*refused.user) : nullptr, refused.job, refused.is_pod});
    if (!rule) {
        return fmt::format("none is advised for {}: {}", quote(refused.path), rule.error().message);
    }
    const bool may_be_sandbox = verdict.remedy.ends_with("if it has one") && refused.job.empty() && !refused.is_pod;
    return review::allow_command(verdict.project, *rule, writes) +
           (may_be_sandbox ? "  # and list it in the sandbox's policy, if there is one" : "");
}

} // namespace bulkhead::cli
