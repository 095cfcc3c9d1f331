#include "sandbox/preview.h"

#include "sandbox/draft.h"
#include "sandbox/mounts.h"
#include "sandbox/views.h"

namespace bulkhead::sandbox {

Result<policy::Confinement> preview(const control::ProjectInfo &project, const std::optional<policy::Entries> &policy) {
    std::vector<std::string> gaps;
    Draft draft{project, !project.name.empty(),
                TRY(resolve_views(project.views, policy::compile_rules(project.entries), gaps))};
    const auto on_disk = [&](const std::string &path) { return behind_views(path, draft.views); };
    if (policy) {
        draft.own = TRY(policy::resolve_for_sandbox(*policy, false, on_disk)).entries;
    }
    return draft.confinement(
        draft.plan_mounts(nullptr, [&](const std::string &path) { return type_on_disk(on_disk(path)); }));
}

Result<policy::RuleSet> preview_nested(const policy::Entries &policy, const policy::OnDisk &on_disk) {
    return policy::compile_rules(TRY(policy::resolve_for_sandbox(policy, false, on_disk)).entries);
}

} // namespace bulkhead::sandbox
