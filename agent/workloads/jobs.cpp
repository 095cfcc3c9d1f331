#include "agent/workloads/jobs.h"

#include "base/storage.h"
#include "base/text.h"
#include "site/site.h"

#include <algorithm>

namespace bulkhead::daemon {

using api::JobRequest;

constexpr const char *step_files = "preset slurm";

bool is_job_cgroup(std::string_view path) {
    return parent_of(path).ends_with("slurmstepd.scope");
}

// slurmstepd runs in SCOPE/JOB/step_N/slurm, where only root can put a process.
Result<std::string> Jobs::step_of(pid_t pid, uint64_t cgroup) const {
    const std::string path = TRY(cgroups_.of_process(pid));
    if (!path.ends_with("/slurm") || !is_job_cgroup(parent_of(parent_of(path))) ||
        TRY(cgroups_.open(path)).id != cgroup) {
        return fail(
            "slurmstepd runs in {}, which is no step's cgroup; set ProctrackType=proctrack/cgroup, on cgroup v2",
            quote(path));
    }
    return std::string(parent_of(path));
}

Result<NewScheduled> Jobs::choose_binding(const JobRequest &request, bool may_wait) {
    const policy::Matcher matches = policy::account_matcher(request.account);
    const auto project = configuration_.match_or_reload(matches, may_wait);
    if (!project) {
        return fail_as(project.error().code, "the account {} is refused: {}", quote(request.account),
                       project.error().message);
    }
    const policy::Settings &settings = projects_.config().settings;
    NewScheduled job{.flags = BH_OUTER_CGROUP, .workload = {.job = request.job}};
    if (*project != nullptr) {
        job.project = TRY(projects_.id_of((*project)->name));
    } else if (matches(settings.exempt) || settings.unmatched_jobs == policy::Unmatched::left_alone) {
        job.flags = BH_EXEMPT_BY_AGENT;
    } else if (settings.unmatched_jobs == policy::Unmatched::refused) {
        return fail("no project matches the account {}, and this site refuses such jobs; choose one with --account",
                    request.account.empty() ? "(none)" : quote(request.account));
    }
    return job;
}

Result<> Jobs::bind_tasks(const std::string &step, uint32_t project, const JobRequest &request, uint32_t level) {
    const policy::Project &terms = *TRY(projects_.find(registry_.project(project)));
    policy::Variables variables = {{"JOB_ID", request.job}};
    if (!terms.job_entries.empty()) { // or nothing needs the name service, which may be far away
        const os::User user = TRY(configuration_.names().find_user(request.uid));
        variables.insert({{"USER", user.name}, {"HOME", user.home}});
    }
    policy::Entries own;
    for (const auto &[kind, paths] : {std::pair(policy::Kind::read_only, &request.read_only),
                                      std::pair(policy::Kind::read_write, &request.read_write)}) {
        for (const std::string &path : *paths) {
            own.push_back({kind, path, step_files, true});
        }
    }
    const auto with_grants = [](NewScheduled granted, maps::Locator *locator, const config::Snapshot &active,
                                const policy::Project &of, const policy::Variables &values,
                                const policy::Entries &files) -> Result<NewScheduled> {
        for (const auto &[path, rule] : TRY(site::job_rules(active.site, of, values, files))) {
            granted.grant(TRY(locator->of_path(path)), path, rule);
        }
        return granted;
    };
    NewScheduled tasks{project, BH_GRANTS | bh_start_flags(level), {.job = request.job}};
    tasks.flags |= request.is_extern ? BH_HOSTED : 0;
    tasks = TRY(os::with_io_timeout(with_grants, tasks, &locator_, projects_.snapshot(), terms, variables, own));
    return scheduled_.bind(TRY(cgroups_.open(step + "/user")), tasks);
}

Result<api::JobInfo> Jobs::bind(pid_t pid, uint64_t cgroup, const JobRequest &request, bool may_wait, uint32_t level) {
    const std::string step = TRY(step_of(pid, cgroup));
    const os::Cgroup job = TRY(cgroups_.open(std::string(parent_of(step))));
    if (!scheduled_.contains(job.id)) {
        if (const std::string_view scope = parent_of(job.path);
            parent_of(scope).ends_with(".slice")) { // as slurmd's is
            configuration_.guard_jobs_in(std::string(scope));
        }
        if (!request.has_account) {
            return api::JobInfo{.needs_account = true};
        }
        const auto chosen = choose_binding(request, may_wait);
        if (!chosen && chosen.error().is_pending) {
            return Failure(chosen.error());
        }
        if (!chosen) { // slurmstepd still opens the refused step's files, and runs its --task-epilog
            TRY(scheduled_.bind(TRY(cgroups_.open(step)),
                                {.flags = BH_OUTER_CGROUP, .workload = {.job = request.job}}));
            return Failure(chosen.error());
        }
        TRY(scheduled_.bind(job, *chosen));
    }
    const uint32_t project = scheduled_.binding_of(job.id).project;
    if (project != 0 && request.has_tasks) {
        TRY(bind_tasks(step, project, request, level));
    }
    return api::JobInfo{.project = registry_.project(project)};
}

void describe_job(const maps::Workload &step, api::ProjectInfo &info) {
    info.job = step.job;
    if (step.job.empty() || step.sets.empty()) {
        return;
    }
    for (const auto &[origin, path, rights] : step.sets.front()) {
        if (origin == step_files) {
            info.job_entries.push_back(
                {(rights & BH_WRITE) != 0 ? policy::Kind::read_write : policy::Kind::read_only, path, origin, true});
        }
    }
}

Sweeper::Sweeper(os::Cgroups &cgroups, Sandboxes &sandboxes, const ScheduledWorkloads &scheduled) : cgroups_(cgroups) {
    // The last agent may have removed a sandbox from any of these, and died before it swept.
    for (const auto &[id, workload] : scheduled.running()) {
        if (is_job_cgroup(workload.path)) {
            jobs_.insert(workload.path);
        }
    }
    sandboxes.on_removal([this](std::string_view path) {
        while (!path.empty() && !is_job_cgroup(path)) {
            path = parent_of(path);
        }
        if (!path.empty()) {
            jobs_.emplace(path);
        }
    });
}

// slurmstepd is in the job's cgroup for as long as any step lasts, and locks the scope while it moves in.
void Sweeper::sweep(const std::string &job) {
    if (!cgroups_.is_empty(job)) {
        return;
    }
    const auto scope = cgroups_.open(std::string(parent_of(job)));
    if (!scope || !cgroups_.try_lock(*scope) || !cgroups_.is_empty(job)) {
        return;
    }
    std::vector<std::string> paths = cgroups_.descendants(job);
    std::ranges::reverse(paths);
    paths.push_back(job);
    for (const std::string &path : paths) {
        static_cast<void>(cgroups_.remove(path)); // the next tick tries again
    }
}

void Sweeper::on_tick() {
    for (const std::string &job : jobs_) {
        sweep(job);
    }
    std::erase_if(jobs_, [&](const std::string &job) { return !cgroups_.open(job); });
}

} // namespace bulkhead::daemon
