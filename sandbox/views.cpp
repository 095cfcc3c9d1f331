#include "sandbox/views.h"

#include "base/text.h"
#include "policy/folder/resolve.h"
#include "sandbox/namespace.h"

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

// Empty if the path is missing.
Result<std::string> real_path(const std::string &path, const policy::RuleSet &rules, const std::string &origin,
                              std::vector<std::string> &gaps) {
    const policy::Resolved place = policy::resolve(path);
    if (const std::string *link = policy::replaceable_link(place, rules)) {
        return fail("{}: {} leads through the symlink {}, which a workload may replace", origin, inert(path),
                    inert(*link));
    }
    if (place.error == ENOENT) {
        gaps.push_back(fmt::format("{}: {} does not exist; the view is skipped", origin, inert(path)));
        return "";
    }
    if (place.error != 0 || place.path == "/") {
        return fail_with(place.error != 0 ? place.error : EINVAL, "{}: a view cannot use {}", origin, inert(path));
    }
    return place.path;
}

} // namespace

Result<std::vector<Alias>> mount_views(std::vector<policy::View> views, const policy::RuleSet &project_rules,
                                       std::vector<std::string> &gaps) {
    std::ranges::stable_sort(views, {}, &policy::View::target);
    std::vector<os::Fd> trees;
    for (policy::View &view : views) {
        view.source = TRY(real_path(view.source, project_rules, view.origin, gaps));
        trees.push_back(view.source.empty() ? os::Fd() : TRY(clone_tree(TRY(os::open_resolved(view.source)), 0)));
    }
    Territory seen{{project_rules}};
    std::vector<Alias> mounted;
    for (size_t index = 0; index < views.size(); index++) {
        const policy::View &view = views[index];
        const std::string target = trees[index] ? TRY(real_path(view.target, seen.sets[0], view.origin, gaps)) : "";
        if (target.empty()) {
            continue;
        }
        if (const auto attached = attach(trees[index], target); !attached) {
            return fail("{}: {}", view.origin, attached.error().message);
        }
        mounted.push_back({view.source, target});
        seen = {{project_rules}};
        apply_views(seen, mounted);
    }
    return mounted;
}

} // namespace bulkhead::sandbox
