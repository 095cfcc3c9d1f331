#include "sandbox/host/views.h"

#include "base/text.h"
#include "sandbox/plan/draft.h"
#include "site/resolve.h"

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

// Empty if the path is missing.
Result<std::string> real_path(const std::string &path, const site::OnDisk &on_disk, const policy::RuleSet &rules,
                              const std::string &origin, Gaps &gaps) {
    const site::Resolved place = site::resolve(path, on_disk);
    if (const std::string *link = site::replaceable_link(place, rules)) {
        return fail("{}: {} leads through the symlink {}, which a workload may replace", origin, quote(path),
                    quote(*link));
    }
    if (place.error == ENOENT) {
        gaps.push_back(
            {GapKind::unavailable, fmt::format("{}: {} does not exist; the view is skipped", origin, quote(path))});
        return "";
    }
    if (place.error != 0 || place.path == "/") {
        return fail_with(place.error != 0 ? place.error : EINVAL, "{}: a view cannot use {}", origin, quote(path));
    }
    return place.path;
}

} // namespace

Result<std::vector<policy::View>> resolve_views(std::vector<policy::View> views, const policy::RuleSet &project_rules,
                                                Gaps &gaps) {
    std::ranges::stable_sort(views, {}, &policy::View::target);
    std::vector<policy::View> resolved;
    const auto behind_earlier = [&](const std::string &path) { return behind_views(path, resolved); };
    for (policy::View &view : views) {
        view.source = TRY(real_path(view.source, site::as_written, project_rules, view.origin, gaps));
        if (view.source.empty()) {
            continue;
        }
        view.target =
            TRY(real_path(view.target, behind_earlier, rules_in_views(project_rules, resolved), view.origin, gaps));
        if (!view.target.empty()) {
            resolved.push_back(std::move(view));
        }
    }
    return resolved;
}

} // namespace bulkhead::sandbox
