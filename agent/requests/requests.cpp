#include "agent/requests/requests.h"

#include "agent/kernel/locate.h"
#include "agent/kernel/pins.h"
#include "agent/slurm/jobs.h"
#include "base/text.h"

#include <algorithm>

namespace bulkhead::daemon {
namespace {

using namespace control;

struct Answer {
    Node &node;
    const Caller &caller;
    const kernel::Peer peer;

    Result<> require_unconfined() const {
        return peer.is_confined() ? fail("a confined process can only narrow itself") : Result<>();
    }

    Result<> require_administrator() const {
        TRY(require_unconfined());
        return caller.credentials.uid != 0 ? fail("only root may do this") : Result<>();
    }

    // Another node may have just added it.
    Result<const policy::Project *> find_project(const std::string &name) const {
        if (!node.projects.find(name)) {
            static_cast<void>(node.configuration.reload_if_changed()); // it reports for itself
        }
        return node.projects.find(name);
    }

    // The project that the caller would be in, if any, after asking for `name`.
    Result<const policy::Project *> project_for(const std::string &name) const {
        if ((peer.subject.flags & BH_BROKEN) != 0) {
            return fail("the caller's cgroup matches two projects, or one that no longer exists");
        }
        const std::string current = node.labels.project(peer.subject.project);
        if (name.empty() || name == current) {
            return current.empty() ? nullptr : node.projects.find(current);
        }
        if (peer.is_confined()) {
            return fail("a confined process cannot {} project", current.empty() ? "join a" : "change");
        }
        const policy::Project *project = TRY(find_project(name));
        if (!os::is_member(caller.credentials, project->users, project->groups)) {
            return fail("user {} is not among the members of project {} ({})", caller.credentials.uid, name,
                        project->origin);
        }
        return project;
    }

    Result<os::Cgroup> cgroup_to_change(const std::string &path) const {
        TRY(require_administrator());
        os::Cgroup cgroup = TRY(node.cgroups.open(TRY(policy::normal_path(path))));
        if (node.sandboxes.contains(cgroup.id)) {
            return fail("{} is a sandbox of `bulkhead run`, which keeps its binding to its end", inert(cgroup.path));
        }
        if (node.workloads.contains(cgroup.id)) {
            return fail("{} is a job's or a pod's, which keeps its binding to its end", inert(cgroup.path));
        }
        return cgroup;
    }

    Result<Reply> operator()(const StatusRequest &request) const {
        TRY(require_unconfined());
        return request.is_brief ? brief_status_of(node) : status_of(node, caller.credentials.uid == 0);
    }

    Result<Reply> operator()(const AddRootRequest &request) const {
        TRY(require_administrator());
        TRY(request.is_written ? node.configuration.add_root(request.project, request.path)
                               : node.configuration.expect_root(request.project, request.path));
        return Done();
    }

    Result<Reply> operator()(const ReloadRequest &request) const {
        TRY(request.is_forced ? require_administrator() : require_unconfined());
        TRY(request.is_forced ? node.configuration.reload() : node.configuration.reload_if_changed());
        return Done();
    }

    Result<Reply> operator()(const DenialsRequest &request) const {
        return TRY(own_denials(node, caller, peer, request.after));
    }

    Result<Reply> operator()(const WhyRequest &request) const {
        TRY(request.pid != 0 ? require_administrator() : require_unconfined());
        TRY(project_for(request.question.project));
        return TRY(explain(node, request));
    }

    Result<Reply> operator()(const DetachRequest & /*request*/) const {
        TRY(require_administrator());
        node.is_detached = true; // even if only in part
        TRY(node.pins.detach());
        return Done();
    }

    Result<Reply> operator()(const BindRequest &request) const {
        const os::Cgroup cgroup = TRY(cgroup_to_change(request.cgroup));
        const uint32_t project = TRY(node.projects.id_of(TRY(find_project(request.project))->name));
        if (policy::is_within(TRY(os::cgroup_of_process(getpid())), cgroup.path)) {
            return fail("the agent itself runs in {}", inert(cgroup.path));
        }
        std::vector<std::string> tree = node.cgroups.descendants(cgroup.path);
        tree.insert(tree.begin(), cgroup.path);
        for (const std::string &path : tree) {
            const auto state = node.cgroups.open(path).and_then(
                [&](const os::Cgroup &member) -> tl::expected<kernel::CgroupState, Error> {
                    return kernel::read_binding(node.programs, member);
                });
            if (state && state->effective.project != 0 && state->effective.project != project) {
                return fail("{} belongs to project {}", inert(path),
                            inert(node.labels.project(state->effective.project)));
            }
        }
        bh_binding binding = TRY(kernel::read_binding(node.programs, cgroup)).own;
        binding.project = project;
        TRY(kernel::write_binding(node.programs, cgroup, binding));
        return Done();
    }

    Result<Reply> operator()(const UnbindRequest &request) const {
        const os::Cgroup cgroup = TRY(cgroup_to_change(request.cgroup));
        const auto [own, effective] = TRY(kernel::read_binding(node.programs, cgroup));
        if (own.project == 0 && own.matched == 0) {
            return fail("{} is not bound{}", inert(cgroup.path),
                        effective.project != 0 ? " itself, but through a parent" : "");
        }
        TRY(kernel::write_binding(node.programs, cgroup, {.flags = own.flags}));
        return Done();
    }

    Result<Reply> operator()(const ProjectRequest &request) const {
        const policy::Project *project = TRY(project_for(request.project));
        ProjectInfo info{.caller_is_bound = (peer.subject.flags & BH_BOUND) != 0,
                         .caller_is_nested =
                             node.sandboxes.contains(peer.cgroup) || (peer.subject.flags & BH_GRANTS) != 0};
        if ((peer.subject.flags & BH_OWNERSHIP) != 0) {
            describe_job(*node.labels.sandbox(TRY(holder_of(node, caller.pid))), info);
        }
        if (project == nullptr) {
            return info;
        }
        const policy::Site &site = node.projects.site();
        info.name = project->name;
        info.audit = project->audit;
        info.entries = site.entries_of(*project);
        info.views = project->views;
        info.object_prefixes = project->object_prefixes;
        for (const auto &[path, unused] : site.owners.partitions()) {
            info.partitions.push_back(path);
        }
        return info;
    }

    Result<> add_rule(const HeldRule &rule, bool audit, NewSandbox &sandbox, kernel::Tree &tree) const {
        const std::string origin = is_utf8(rule.origin) ? rule.origin : inert(rule.origin);
        const bool is_private = rule.is_private && (peer.subject.flags & BH_BOUND) == 0;
        const auto location = is_private ? kernel::locate_private(node.programs, caller.socket, rule.fd)
                                         : kernel::locate(node.programs, caller.socket, rule.fd, rule.beneath);
        if (!location) {
            return fail("{}: {}", origin, location.error().message);
        }
        const uint32_t owner = node.projects.owner_at(*location);
        if (owner != 0 && owner != sandbox.project && rule.rights != 0 && !audit) {
            if (owner == BH_UNCLAIMED) {
                return fail("{}: the path lies in a partitioned directory, and no project owns it", origin);
            }
            return fail("{}: the path lies in {}", origin,
                        peer.is_confined() ? "another project's root"
                                           : "a root of project " + node.labels.project(owner) + "; see --project");
        }
        tree.add(*location, mark_of(rule.rights & BH_RIGHTS, rule.pinned, sandbox.labels.size()));
        sandbox.labels.emplace_back(origin, rule.path, rule.rights);
        return {};
    }

    Result<Reply> operator()(const ConfineRequest &request) const {
        const policy::Project *project = TRY(project_for(request.project));
        NewSandbox sandbox{project == nullptr ? 0 : TRY(node.projects.id_of(project->name)), request.session};
        if (!request.has_rules) {
            for (const HeldRule &rule : request.rules) { // the project's `private` paths
                TRY(require_unconfined());
                TRY(kernel::locate_private(node.programs, caller.socket, rule.fd));
            }
        } else {
            if (peer.subject.sandboxes >= BH_MAX_SANDBOXES) {
                return fail("sandboxes nest at most {} deep{}", int{BH_MAX_SANDBOXES},
                            (peer.subject.flags & BH_GRANTS) != 0 ? ", and a job or a pod counts as one" : "");
            }
            kernel::Tree &tree = sandbox.rules.emplace();
            for (const HeldRule &rule : request.rules) {
                TRY(add_rule(rule, project != nullptr && project->audit, sandbox, tree));
            }
        }
        // The pid is trusted only while the process that connected still has it.
        const os::Cgroup parent = TRY(node.cgroups.open(TRY(os::cgroup_of_process(caller.pid))));
        if (TRY(kernel::identify_peer(node.programs, caller.socket)).cgroup != parent.id || parent.id != peer.cgroup) {
            return fail("the caller has changed cgroup, or is outside the agent's cgroup namespace");
        }
        TRY(node.sandboxes.start(parent, caller.pid, sandbox));
        return Done();
    }

    Result<Reply> operator()(const JobRequest &request) const { return TRY(bind_job(node, caller, peer, request)); }

    Result<Reply> operator()(const CallerRequest &request) const {
        TRY(require_unconfined());
        return TRY(describe_cgroup(
            node, request.socket < 0 ? request.cgroup
                                     : TRY(kernel::cgroup_behind(node.programs, caller.socket, request.socket))));
    }

    Result<Reply> operator()(const NoteRequest &request) const {
        for (const std::string &line : request.lines) {
            node.launch_log.add(caller, line);
        }
        return Done();
    }
};

} // namespace

Result<Reply> answer(Node &node, const Caller &caller, const Request &request) {
    if (node.is_detached) {
        return fail("the agent has been detached");
    }
    const kernel::Peer peer = TRY(kernel::identify_peer(node.programs, caller.socket));
    return std::visit(Answer{node, caller, peer}, request);
}

} // namespace bulkhead::daemon
