#include "agent/slurm/jobs.h"

#include "agent/kernel/locate.h"
#include "base/text.h"
#include "policy/folder/job_rules.h"
#include "policy/format/membership.h"

#include <sys/file.h>

#include <algorithm>

namespace bulkhead::daemon {
namespace {

using control::JobRequest;
using policy::parent_of;

constexpr const char *step_files = "preset slurm";

bool is_job_cgroup(std::string_view path) {
    return parent_of(path).ends_with("slurmstepd.scope");
}

// slurmstepd runs in SCOPE/JOB/step_N/slurm, where only root can put a process.
Result<std::string> step_of(const Node &node, const Caller &caller, const kernel::Peer &peer) {
    const std::string path = TRY(os::cgroup_of_process(caller.pid));
    if (caller.credentials.uid != 0 || (peer.subject.flags & BH_BOUND) != 0) {
        return fail("only slurmstepd may bind a job, and only where no match.cgroups covers it");
    }
    if (!path.ends_with("/slurm") || !is_job_cgroup(parent_of(parent_of(path))) ||
        TRY(node.cgroups.open(path)).id != peer.cgroup) {
        return fail(
            "slurmstepd runs in {}, which is no step's cgroup; set ProctrackType=proctrack/cgroup, on cgroup v2",
            inert(path));
    }
    return std::string(parent_of(path));
}

Result<NewWorkload> place_job(Node &node, const JobRequest &request) {
    const policy::Matcher matches = policy::account_matcher(request.account);
    NewWorkload job{.flags = BH_OWNERSHIP, .labels = {.job = request.job}};
    const auto look = [&] { return policy::matching_project(node.projects.config(), matches); };
    if (look().value_or(nullptr) == nullptr) { // another node may have just added it
        static_cast<void>(node.configuration.reload_if_changed());
    }
    const auto project = look();
    const policy::Settings &settings = node.projects.config().settings;
    if (!project) {
        return fail("the account {} is refused: {}", inert(request.account), project.error().message);
    }
    if (*project != nullptr) {
        job.project = TRY(node.projects.id_of((*project)->name));
    } else if (matches(settings.exempt) || settings.unmatched_jobs == policy::Unmatched::left_alone) {
        job.flags = BH_RELEASED;
    } else if (settings.unmatched_jobs == policy::Unmatched::refused) {
        return fail("no project matches the account {}, and this site refuses such jobs; choose one with --account",
                    request.account.empty() ? "(none)" : inert(request.account));
    }
    return job;
}

Result<> bind_tasks(Node &node, const std::string &step, uint32_t id, const JobRequest &request) {
    const policy::Project &project = *TRY(node.projects.find(node.labels.project(id)));
    policy::Variables variables = {{"JOB_ID", request.job}};
    if (!project.job_entries.empty()) { // or nothing needs the name service, which may be far away
        const os::User user = TRY(os::find_user(std::to_string(request.uid)));
        variables.insert({{"USER", user.name}, {"HOME", user.home}});
    }
    policy::Entries own;
    for (const auto &[kind, paths] : {std::pair(policy::Kind::read_only, &request.read_only),
                                      std::pair(policy::Kind::read_write, &request.read_write)}) {
        for (const std::string &path : *paths) {
            own.push_back({kind, path, step_files, true});
        }
    }
    NewWorkload tasks{id, BH_GRANTS | (request.is_extern ? unsigned{BH_HOSTED} : 0U), {.job = request.job}};
    for (const auto &[path, rule] : TRY(policy::job_rules(node.projects.site(), project, variables, own))) {
        tasks.grant(TRY(kernel::locate(node.programs, path)), path, rule);
    }
    return node.workloads.bind(TRY(node.cgroups.open(step + "/user")), tasks);
}

} // namespace

Result<control::JobInfo> bind_job(Node &node, const Caller &caller, const kernel::Peer &peer,
                                  const JobRequest &request) {
    const std::string step = TRY(step_of(node, caller, peer));
    const os::Cgroup job = TRY(node.cgroups.open(std::string(parent_of(step))));
    if (!node.workloads.contains(job.id)) {
        if (!request.has_account) {
            return control::JobInfo{.needs_account = true};
        }
        const auto placed = place_job(node, request);
        if (!placed) { // slurmstepd still opens the refused step's files, and runs its --task-epilog
            TRY(node.workloads.bind(TRY(node.cgroups.open(step)),
                                    {.flags = BH_OWNERSHIP, .labels = {.job = request.job}}));
            return Failure(placed.error());
        }
        TRY(node.workloads.bind(job, *placed));
    }
    const uint32_t project = node.workloads.running().at(job.id).binding.project;
    TRY(project != 0 && request.has_tasks ? bind_tasks(node, step, project, request) : Result<>());
    return control::JobInfo{.project = node.labels.project(project)};
}

void describe_job(const audit::SandboxLabels &labels, control::ProjectInfo &info) {
    info.job = labels.job;
    if (labels.job.empty() || labels.sets.empty()) {
        return;
    }
    for (const auto &[origin, path, rights] : labels.sets.front()) {
        if (origin == step_files) {
            info.job_entries.push_back(
                {(rights & BH_WRITE) != 0 ? policy::Kind::read_write : policy::Kind::read_only, path, origin, true});
        }
    }
}

// slurmstepd is in the job's cgroup for as long as any step lasts, and locks the scope while it moves in.
void sweep_jobs(const Node &node) {
    for (const auto &[id, job] : node.workloads.running()) {
        const auto is_empty = [&, &path = job.path] {
            return os::read_file(node.cgroups.mount_point() + path + "/cgroup.events")
                .value_or("")
                .starts_with("populated 0");
        };
        if (!is_job_cgroup(job.path) || !is_empty()) {
            continue;
        }
        const auto scope = node.cgroups.open(std::string(parent_of(job.path)));
        if (scope && flock(scope->fd.get(), LOCK_EX | LOCK_NB) == 0 && is_empty()) {
            std::vector<std::string> paths = node.cgroups.descendants(job.path);
            std::ranges::reverse(paths);
            paths.push_back(job.path);
            for (const std::string &path : paths) {
                static_cast<void>(node.cgroups.remove(path)); // the next tick tries again
            }
        }
    }
}

} // namespace bulkhead::daemon
