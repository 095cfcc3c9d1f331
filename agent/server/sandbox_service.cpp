#include "agent/server/sandbox_service.h"

#include "agent/workloads/jobs.h"
#include "base/storage.h"
#include "base/text.h"
#include "policy/decision/presets.h"

namespace bulkhead::daemon {
namespace {

constexpr unsigned lines_per_minute = 100;
constexpr size_t max_line_size = 1024;

} // namespace

// In a container, the preset would give a sandbox every right in the container's own filesystems, whatever its rules.
static bool passes_on_containers(const maps::Peer &peer) {
    return peer.may_mount() && !peer.is_in_container();
}

Result<api::ProjectInfo> SandboxService::describe(const Requester &requester, const policy::Project *project) const {
    const maps::Peer &peer = requester.peer;
    api::ProjectInfo info{.caller_is_bound = peer.is_bound(),
                          .caller_is_nested =
                              (peer.is_bound() && sandboxes_.contains(peer.cgroup)) || peer.has(BH_GRANTS)};
    info.caller_may_mount = !peer.is_bound() || passes_on_containers(peer);
    info.caller_is_login = peer.is_login();
    info.snapshots = projects_.site().owners.snapshot_names();
    if (peer.has(BH_OUTER_CGROUP)) {
        describe_job(*registry_.workload(
                         workload_cgroup_of(registry_, cgroups_, TRY(cgroups_.of_process(requester.caller.pid)))),
                     info);
    }
    if (project == nullptr) {
        return info;
    }
    const site::Site &site = projects_.site();
    info.name = project->name;
    info.mode = project->mode;
    info.entries = site.entries_of(*project);
    info.views = project->views;
    info.user_entries = project->job_entries;
    info.has_containers = project->filesystem.includes(policy::containers_preset);
    info.limits_addresses = project->network.allow.has_value();
    info.object_prefixes = project->object_prefixes;
    info.contested_prefixes = project->contested_prefixes;
    for (const auto &[path, unused] : site.owners.partitions()) {
        info.partitions.push_back(path);
    }
    return info;
}

Result<compile::Location> SandboxService::locate(const Requester &requester, const api::FdRule &rule, bool is_private,
                                                 const NewSandbox &sandbox) {
    const int socket = requester.caller.socket;
    const auto ask = [&] {
        return is_private ? locator_.of_private(socket, rule.fd)
                          : locator_.of_descriptor(socket, rule.fd, rule.beneath);
    };
    return sandbox.quota_uid ? sandboxes_.quotas().locate_for(*sandbox.quota_uid, sandbox.quotas, locator_, ask)
                             : ask();
}

// Only to spare the user a rule that cannot work. The kernel keeps other projects' roots closed in any case.
bool SandboxService::may_name(const policy::Project *project, const std::string &path) const {
    if (project == nullptr || project->mode == policy::Mode::audit) {
        return project != nullptr;
    }
    const policy::RuleSet shares = policy::compile_rules(projects_.site().shares.with(project->name));
    const auto *share = nearest(shares, policy::place_of(path));
    return share != nullptr && (share->second.rights != BH_SHARED || share->first == policy::place_of(path));
}

Result<> SandboxService::add_rule(const Requester &requester, const api::FdRule &rule, const policy::Project *project,
                                  NewSandbox &sandbox) {
    const std::string origin = is_utf8(rule.origin) ? rule.origin : quote(rule.origin);
    const auto location = locate(requester, rule, rule.is_private && !requester.peer.is_bound(), sandbox);
    if (!location) {
        return fail("{}: {}", origin, location.error().message);
    }
    const uint32_t owner = projects_.owner_at(*location);
    if (owner != 0 && owner != sandbox.project && rule.rights != 0 && !rule.from_preset &&
        !may_name(project, rule.path)) {
        if (owner == BH_UNCLAIMED) {
            return fail("{}: the path lies in a partitioned directory or a hidden root, and no project owns it",
                        origin);
        }
        return fail("{}: the path lies in {}", origin,
                    requester.peer.is_confined() ? "another project's root"
                                                 : "a root of project " + registry_.project(owner) + "; see --project");
    }
    unsigned rights = rule.rights & BH_RIGHTS;
    if (policy::is_pattern(rule.path)) {
        rights = (rule.rights & BH_EXCEPTION) != 0 ? BH_RIGHTS | BH_EXCEPTION : rights;
        rights |= rights != 0 ? rule.rights & BH_DESPITE_EXCEPTIONS : 0;
        sandbox.patterns.add_for_sandbox(*location, rule.path, rights, sandbox.rules.size());
    } else {
        sandbox.tree->add(*location, compile::mark_of(rights, rule.is_protected, sandbox.rules.size()));
    }
    sandbox.rules.push_back({origin, rule.path, rights});
    return {};
}

// The project's rules with ${USER} or ${HOME} are grants, as a job's are.
Result<NewSandbox> SandboxService::with_users_grants(const policy::Project &project, uid_t user, NewSandbox outer) {
    const auto add_grants = [](NewSandbox granted, maps::Locator *locator, const config::Snapshot &active,
                               const policy::Project &of, const os::User &whose) -> Result<NewSandbox> {
        for (const auto &[path, rule] :
             site::grants_beside(active.site, of, site::personal_entries(of.job_entries, whose))) {
            if (!granted.tree) {
                granted.tree.emplace();
            }
            granted.tree->add(TRY(locator->of_path(path)),
                              compile::mark_of(rule.rights, rule.is_protected, granted.rules.size()));
            granted.rules.push_back({rule.origin, path, rule.rights & BH_RIGHTS});
        }
        return granted;
    };
    outer.flags |= BH_GRANTS;
    const os::User whose = TRY(names_.find_user(user));
    return os::with_io_timeout(add_grants, outer, &locator_, projects_.snapshot(), project, whose);
}

bool SandboxService::is_unconfined_root(const Requester &requester) const {
    return requester.is_administrator() ||
           (requester.caller.credentials.uid == 0 && sandboxes_.is_launcher(requester.peer.cgroup));
}

Result<NewSandbox> SandboxService::new_sandbox(const Requester &requester, const policy::Project *project) {
    NewSandbox sandbox{project == nullptr ? 0 : TRY(projects_.id_of(project->name))};
    sandbox.quota_uid = sandboxes_.quota_uid_in(
        requester.peer.cgroup,
        is_unconfined_root(requester) ? std::nullopt : std::optional(requester.caller.credentials.uid));
    sandbox.quotas = projects_.config().settings.quotas;
    return sandbox;
}

// The pid is trusted only while the process that connected still has it.
Result<os::Cgroup> SandboxService::cgroup_of(const Requester &requester) const {
    os::Cgroup cgroup = TRY(cgroups_.open(TRY(cgroups_.of_process(requester.caller.pid))));
    if (TRY(bindings_.peer_of(requester.caller.socket)).cgroup != cgroup.id || cgroup.id != requester.peer.cgroup) {
        return fail("the caller has changed cgroup, or is outside the agent's cgroup namespace");
    }
    return cgroup;
}

Result<> SandboxService::start_launcher(const Requester &requester, const policy::Project *project, bool has_relay) {
    if (requester.peer.is_workload() &&
        (!has_relay || !sandboxes_.is_launcher(requester.peer.cgroup))) { // whose relay is held to its rules already
        return {};
    }
    NewSandbox launcher = TRY(new_sandbox(requester, project));
    launcher.flags = BH_OUTER_CGROUP | BH_LAUNCHER | BH_OWN_PROJECT;
    launcher.has_relay = has_relay;
    return sandboxes_.start(TRY(cgroup_of(requester)), requester.caller.pid, launcher);
}

Result<> SandboxService::confine(const Requester &requester, const policy::Project *project,
                                 const api::ConfineRequest &request) {
    const Caller &caller = requester.caller;
    const maps::Peer &peer = requester.peer;
    NewSandbox sandbox = TRY(new_sandbox(requester, project));
    sandbox.session = request.session;
    if (!peer.is_bound()) {
        sandbox.mounts = request.mounts;
        sandbox.flags = bh_start_flags(peer.level);
    }
    // A bound caller gets none, since they would widen its own rights.
    const uid_t user = is_unconfined_root(requester) ? request.user : caller.credentials.uid;
    const NewSandbox outer = project != nullptr && !project->job_entries.empty() && !peer.is_bound()
                                 ? TRY(with_users_grants(*project, user, sandbox))
                                 : NewSandbox();
    if (request.has_rules && request.has_containers && (!peer.is_bound() || passes_on_containers(peer))) {
        sandbox.flags |= BH_CONTAINERS;
    }
    if (request.has_rules) {
        if (peer.subject.sandboxes >= BH_MAX_SANDBOXES) {
            return fail("sandboxes nest at most {} deep{}", int{BH_MAX_SANDBOXES},
                        peer.has(BH_GRANTS) ? ", and a job or a pod counts as one" : "");
        }
        sandbox.tree.emplace();
        for (const api::FdRule &rule : request.rules) {
            TRY(add_rule(requester, rule, project, sandbox));
            if (sandbox.quota_uid && sandbox.tree->size() > sandbox.quotas.components) { // before it costs more
                return sandboxes_.quotas().admit({.user = *sandbox.quota_uid, .components = sandbox.tree->size()},
                                                 sandbox.quotas);
            }
        }
        TRY(sandbox.tree->add_patterns(sandbox.patterns));
    } else if (peer.is_workload() && !sandboxes_.is_launcher(peer.cgroup) && !request.rules.empty()) {
        return fail("a confined process can only narrow itself");
    } else {
        for (const api::FdRule &rule : request.rules) { // the project's `private` paths
            TRY(locate(requester, rule, true, sandbox));
        }
    }
    const os::Cgroup parent = TRY(cgroup_of(requester));
    if (!outer.tree) {
        return sandboxes_.start(parent, caller.pid, sandbox);
    }
    TRY(sandboxes_.start(parent, caller.pid, outer));
    return request.has_rules
               ? sandboxes_.start(TRY(cgroups_.open(TRY(cgroups_.of_process(caller.pid)))), caller.pid, sandbox)
               : Result<>();
}

void LaunchLog::add(const Caller &caller, std::string_view line) {
    if (const auto now = std::chrono::steady_clock::now(); now >= window_end_) {
        window_end_ = now + std::chrono::minutes(1);
        lines_in_window_.clear();
    }
    const uid_t uid = caller.credentials.uid;
    const unsigned count = ++lines_in_window_[uid];
    if (count <= lines_per_minute) {
        notice_(fmt::format("run by user {}, pid {}: {}", uid, caller.pid, quote(line.substr(0, max_line_size))));
    } else if (count == lines_per_minute + 1) {
        notice_(fmt::format("run by user {}: further lines of this minute are left out", uid));
    }
}

} // namespace bulkhead::daemon
