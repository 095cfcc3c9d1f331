#include "gateway/access.h"

#include "base/mounts.h"
#include "base/storage.h"
#include "base/text.h"
#include "policy/decision/explain.h"
#include "policy/format/objects.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>

namespace bulkhead::gateway {
namespace {

using policy::Action;

tl::unexpected<Refusal> refusal_of(int code) {
    if (code == ENOENT || code == ENOTDIR || code == ENAMETOOLONG) {
        return refuse(404, "not_found");
    }
    if (code == ETIMEDOUT) {
        return refuse(504, "stalled", "the storage does not answer");
    }
    return code == ELOOP ? refuse(403, "symlink") : refuse(500, "unreadable", std::generic_category().message(code));
}

// A bind mount can show another project's files inside a root.
bool is_home_mount(uint64_t id) {
    const auto homes = os::home_mounts(os::read_mounts().value_or(std::vector<os::Mount>()));
    return std::ranges::count(homes, std::to_string(id), &os::Mount::id) != 0;
}

os::Fd open_without_links(int directory, const std::string &path) {
    open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    how.resolve |= directory != AT_FDCWD ? RESOLVE_BENEATH : 0;
    return os::Fd(static_cast<int>(syscall(SYS_openat2, directory, path.c_str(), &how, sizeof(how))));
}

// One call, where following the path takes one for each name.
bool exists_without_links(const std::string &path) {
    const auto look = [](const std::string &own) -> Result<bool> { return bool(open_without_links(AT_FDCWD, own)); };
    return os::on_storage(path, os::Touch::contents, look).value_or(false);
}

Checked<Opened> open_place(int directory, const std::string &path, const std::string &place) {
    Opened opened{place, open_without_links(directory, path)};
    if (!opened.fd ||
        statx(opened.fd.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_MNT_ID, &opened.status) != 0) {
        return refusal_of(errno);
    }
    return opened;
}

Checked<Opened> open_beneath(const Opened &top, const std::string &place) {
    auto opened = open_place(top.fd.get(), place.substr(child_of(top.place, "").size()), place);
    if (opened && opened->status.stx_mnt_id != top.status.stx_mnt_id && !is_home_mount(opened->status.stx_mnt_id)) {
        return refuse(403, "bind_mount");
    }
    return opened;
}

// Only now, since opening a pipe would wait and opening a device would act.
Checked<Opened> for_reading(Opened opened) {
    if (!S_ISREG(opened.status.stx_mode) && !S_ISDIR(opened.status.stx_mode)) {
        return refuse(400, "not_a_file");
    }
    auto fd = os::open_file(fmt::format("/proc/self/fd/{}", opened.fd.get()), O_RDONLY);
    if (!fd) {
        return refusal_of(fd.error().code);
    }
    opened.fd = std::move(*fd);
    return opened;
}

} // namespace

Access::Access(std::string root, Snapshot snapshot, const std::string &project, const control::CallerInfo &caller)
    : root_(std::move(root)), snapshot_(std::move(snapshot)), project_(&snapshot_.taken->config.projects.at(project)),
      subject_(caller.is_confined ? std::make_shared<const policy::Subject>(make_subject(
                                        snapshot_.taken->site.terms_of(*project_),
                                        {caller.grants, caller.mounts, caller.sandboxes}, *snapshot_.mounts))
                                  : snapshot_.taken->subjects->of(snapshot_.taken->site, *project_)),
      is_confined_(caller.is_confined) {}

tl::unexpected<Refusal> Access::mismatch(const std::string &owner) const {
    return tl::unexpected(Refusal{403, "project_mismatch", "", is_confined_ ? "" : owner});
}

Checked<void> Access::check(const std::string &place, Action action) const {
    const policy::Verdict verdict =
        decide(snapshot_.node(), *subject_, {.action = action, .path = place, .is_nodes_path = true});
    if (verdict.reason == BH_CROSS_PROJECT) {
        const policy::Owners &owners = snapshot_.taken->site.owners;
        const auto by_name = owners.root_of(owners.live_path_of(place).value_or(policy::LivePath{place}).path);
        return by_name && by_name->is_foreign_to(subject_->project) ? mismatch(by_name->project)
                                                                    : refuse(403, "bind_mount");
    }
    return verdict.refuses() ? refuse(403, std::string(policy::reason_name(verdict.reason))) : Checked<void>();
}

bool Access::leads_to_root(const std::string &place) const {
    const auto &roots = snapshot_.taken->site.owners.roots();
    if (const auto rule = subject_->project_rules->find(place); rule != subject_->project_rules->end()) {
        return rule->second.rights == BH_SHARED && subject_->sandboxes.empty();
    }
    return nearest(roots, place) == nullptr &&
           any_within(*subject_->project_rules, place,
                      [](const auto &rule) { return !rule.from_preset && (rule.rights & BH_READ) != 0; }) &&
           nearest(*subject_->project_rules, place) == nullptr && subject_->sandboxes.empty();
}

bool Access::may_see(const std::string &place) const {
    return check(place, Action::read) || leads_to_root(place);
}

bool Access::sees_all_in(const std::string &directory) const {
    return is_uniform(snapshot_.node(), *subject_, directory) && check(directory, Action::read);
}

Checked<std::string> Access::place_of(const std::string &path, Action action, bool or_way, bool through_view) const {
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
    policy::Resolved resolved = project_->views.empty() && exists_without_links(written)
                                    ? policy::Resolved{written}
                                    : policy::resolve(written, on_node);
    resolved.path = on_node(resolved.path);
    for (const std::string &link : resolved.links) {
        if (const auto passed = check(on_node(link), Action::inspect); !passed) {
            return tl::unexpected(passed.error());
        }
    }
    action = action == Action::write && resolved.error == ENOENT ? Action::create : action;
    if (const auto allowed = check(resolved.path, action); !allowed && !(or_way && leads_to_root(resolved.path))) {
        return tl::unexpected(allowed.error());
    }
    if (!is_within(resolved.path, root_) && !is_within(policy::through_views(resolved.path, project_->views), root_)) {
        return refuse(403, "outside_root");
    }
    if (resolved.error != 0 && resolved.error != ENOENT && resolved.error != ENOTDIR) { // where it leads is not known
        return refusal_of(resolved.error);
    }
    return resolved.path;
}

Checked<void> Access::check_object(const std::string &url) const {
    if (policy::holds_object(project_->object_prefixes, project_->contested_prefixes, url)) {
        return {};
    }
    const policy::Project *owner = policy::owner_of_object(snapshot_.taken->config, url);
    return mismatch(owner != nullptr ? owner->name : "");
}

Checked<Opened> Access::open(const std::string &place) const {
    const auto *rule = nearest(*subject_->project_rules, place);
    const std::string top = rule != nullptr ? rule->first : place;
    return open_place(AT_FDCWD, top, top)
        .and_then([&](Opened anchor) {
            return top == place ? Checked<Opened>(std::move(anchor)) : open_beneath(anchor, place);
        })
        .and_then(for_reading);
}

Checked<Opened> Access::open_child(const Opened &directory, const std::string &name) const {
    const std::string place = child_of(directory.place, name);
    return subject_->project_rules->contains(place) ? open(place)
                                                    : open_beneath(directory, place).and_then(for_reading);
}

} // namespace bulkhead::gateway
