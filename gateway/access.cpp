#include "gateway/access.h"

#include "base/mounts.h"
#include "base/text.h"
#include "policy/decision/inquiry.h"
#include "policy/decision/patterns.h"
#include "policy/format/objects.h"

#include <algorithm>
#include <climits>

namespace bulkhead::gateway {
namespace {

using policy::Action;

bool is_backend(const Caller &caller, const policy::Settings &settings) {
    if (caller.workload.is_confined || !caller.user) {
        return caller.has_token;
    }
    return caller.user->uid() == geteuid() || os::is_member({caller.user->uid()}, settings.backend_users, {});
}

bool is_member(const LocalUser &user, const policy::Project &project) {
    return os::is_member({user.uid()}, project.users, {}) ||
           (!project.groups.empty() && os::is_member(user.candidates().at(0), {}, project.groups));
}

// A bind mount can show another project's files inside a root.
bool is_home_mount(uint64_t id) {
    const auto homes = os::home_mounts(os::read_mounts().value_or(std::vector<os::Mount>()));
    return std::ranges::count(homes, std::to_string(id), &os::Mount::id) != 0;
}

std::shared_ptr<const policy::Subject> subject_of(const LoadedConfig &loaded, const policy::Project &project,
                                                  const api::CallerInfo &workload) {
    const site::Site &site = loaded.snapshot->site;
    if (!workload.is_confined) {
        return loaded.subjects->of(site, project);
    }
    return std::make_shared<const policy::Subject>(
        make_subject(site.terms_of(project), {workload.grants, workload.mounts, workload.sandboxes}, *loaded.mounts));
}

} // namespace

Checked<Access> Access::grant(std::string root, LoadedConfig loaded, const std::string &project, Caller caller) {
    const policy::Config &config = loaded.snapshot->config;
    const auto found = config.projects.find(project);
    if (found == config.projects.end()) {
        return refuse(403, "unknown_project");
    }
    const bool names_any = is_backend(caller, config.settings);
    if (!names_any && !caller.workload.is_confined) {
        if (!caller.user) {
            return refuse(403, "not_a_member", "a caller on another machine needs a token; see --token-file");
        }
        if (!is_member(*caller.user, found->second)) {
            return refuse(403, "not_a_member",
                          fmt::format("add user {} to the project's `members`, or to `backends` in agent.yaml if it "
                                      "may name any project",
                                      caller.user->uid()));
        }
    }
    return Access(std::move(root), std::move(loaded), found->second, std::move(caller), names_any);
}

Access::Access(std::string root, LoadedConfig loaded, const policy::Project &project, Caller caller, bool is_backend)
    : root_(std::move(root)), loaded_(std::move(loaded)), project_(&project), caller_(std::move(caller)),
      is_backend_(is_backend), subject_(subject_of(loaded_, project, caller_.workload)) {}

// A confined root may lack the capabilities that would lift the modes.
const LocalUser *Access::user() const {
    return caller_.user && (caller_.user->uid() != 0 || caller_.workload.is_confined) ? &*caller_.user : nullptr;
}

tl::unexpected<Refusal> Access::mismatch(const std::string &owner) const {
    return tl::unexpected(Refusal{403, "project_mismatch", "", is_backend_ ? owner : ""});
}

policy::Verdict Access::verdict(const std::string &place, Action action) const {
    return decide(loaded_.node(), *subject_, {.action = action, .path = place, .is_nodes_path = true});
}

Checked<void> Access::check(const std::string &place, Action action) const {
    const bh_reason reason = verdict(place, action).reason;
    if (reason == BH_CROSS_PROJECT) {
        const policy::Owners &owners = loaded_.snapshot->site.owners;
        const auto by_name = owners.root_of(owners.live_path_of(place).value_or(policy::LivePath{place}).path);
        return by_name && by_name->is_foreign_to(subject_->project) ? mismatch(by_name->project)
                                                                    : refuse(403, "bind_mount");
    }
    return reason != BH_ALLOWED ? refuse(403, std::string(policy::reason_name(reason))) : Checked<void>();
}

// The project's rules only say where to ask. What is found must exist, so the directory is no file or symlink.
bool Access::has_readable_beneath(const std::string &directory) const {
    const policy::RuleSet &rules = *subject_->project_rules;
    const std::string prefix = child_of(directory, "");
    for (auto rule = rules.upper_bound(prefix); rule != rules.end() && rule->first.starts_with(prefix); ++rule) {
        if (!rule->second.from_preset && !policy::is_pattern(rule->first) && check(rule->first, Action::read) &&
            exists_without_links(rule->first)) {
            const policy::Verdict passing = verdict(directory, Action::inspect);
            return !passing.refuses() && !passing.standing.is_denied;
        }
    }
    return false;
}

Checked<void> Access::check_visible(const std::string &place, bool is_directory) const {
    auto readable = check(place, Action::read);
    return !readable && is_directory && has_readable_beneath(place) ? Checked<void>() : readable;
}

bool Access::sees_all_in(const std::string &directory) const {
    return is_uniform(loaded_.node(), *subject_, directory) && check(directory, Action::read);
}

// The gateway has read the symlink with its own rights. The caller must be able to search the directory that holds it.
Checked<void> Access::check_link(const std::string &link) const {
    if (auto passed = check(link, Action::inspect); !passed || user() == nullptr) {
        return passed;
    }
    return look_up(child_of(parent_of(link), "."), user()).map([](const Opened & /*directory*/) {});
}

Checked<std::string> Access::place_of(const std::string &path, Action action, bool to_browse, bool through_view) const {
    if (path.find('\0') != std::string::npos || path.size() >= PATH_MAX) {
        return refuse(400, "bad_path", "a path has no NUL, and under 4096 bytes");
    }
    // By its text first: followed on disk, `..` would tell what another project's names are.
    const std::string written =
        "/" + joined(split(std::filesystem::path(root_ + "/" + path).lexically_normal().native(), '/'), "/");
    if (!is_within(written, root_)) {
        return refuse(403, "outside_root");
    }
    // Symlinks too are followed through the view, as in a sandbox.
    const auto on_node = [&](const std::string &seen) {
        return through_view ? policy::behind_views(seen, project_->views) : seen;
    };
    site::Resolved resolved = project_->views.empty() && exists_without_links(written)
                                  ? site::Resolved{written}
                                  : site::resolve(written, on_node);
    resolved.path = on_node(resolved.path);
    for (const std::string &link : resolved.links) {
        if (const auto passed = check_link(on_node(link)); !passed) {
            return tl::unexpected(passed.error());
        }
    }
    action = action == Action::write && resolved.error == ENOENT ? Action::create : action;
    if (const auto allowed = to_browse ? check_visible(resolved.path, true) : check(resolved.path, action); !allowed) {
        return tl::unexpected(allowed.error());
    }
    if (!is_within(resolved.path, root_) && !is_within(policy::through_views(resolved.path, project_->views), root_)) {
        return refuse(403, "outside_root");
    }
    // Opening it meets these errors again, but only after the caller's own rights. With others, where it leads is
    // unknown.
    if (resolved.error != 0 && resolved.error != ENOENT && resolved.error != ENOTDIR && resolved.error != EACCES) {
        return refusal_of(resolved.error);
    }
    return resolved.path;
}

Checked<void> Access::check_object(const std::string &url) const {
    if (policy::holds_object(project_->object_prefixes, project_->contested_prefixes, url)) {
        return {};
    }
    const policy::Project *owner = policy::owner_of_object(loaded_.snapshot->config, url);
    return mismatch(owner != nullptr ? owner->name : "");
}

Checked<Opened> Access::find_beneath(const Opened &top, const std::string &place) const {
    auto found = look_up_beneath(top, place, user());
    if (found && found->status.stx_mnt_id != top.status.stx_mnt_id && !is_home_mount(found->status.stx_mnt_id)) {
        return refuse(403, "bind_mount");
    }
    return found;
}

Checked<Opened> Access::find(const std::string &place) const {
    const auto *rule = nearest(*subject_->project_rules, place);
    auto top = look_up(rule != nullptr ? rule->first : place, user());
    return !top || top->place == place ? std::move(top) : find_beneath(*top, place);
}

Checked<Opened> Access::open(const std::string &place) const {
    return find(place).and_then([&](Opened found) { return for_reading(std::move(found), user()); });
}

Checked<Opened> Access::open_child(const Opened &directory, const std::string &name) const {
    const std::string place = child_of(directory.place, name);
    if (place.size() >= PATH_MAX) { // the kernel could not say where it is later
        return refuse(400, "bad_path", "its path has 4096 bytes or more");
    }
    if (subject_->project_rules->contains(place)) {
        return open(place);
    }
    return find_beneath(directory, place).and_then([&](Opened found) { return for_reading(std::move(found), user()); });
}

} // namespace bulkhead::gateway
