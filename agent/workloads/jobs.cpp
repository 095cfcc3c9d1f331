#include "agent/workloads/jobs.h"

#include "base/storage.h"
#include "base/text.h"
#include "policy/decision/glob.h"
#include "policy/decision/patterns.h"
#include "site/site.h"

#include <algorithm>

namespace bulkhead::daemon {

using api::JobRequest;

constexpr const char *step_files = "preset slurm";

static policy::Entries files_of_step(const JobRequest &request) {
    policy::Entries own;
    for (const auto &[kind, paths] : {std::pair(policy::Kind::read_only, &request.read_only),
                                      std::pair(policy::Kind::read_write, &request.read_write)}) {
        for (const std::string &path : *paths) {
            own.push_back({kind, path, step_files, true});
        }
    }
    return own;
}

// Gives the cgroup a sandbox with these rules, and with the step's own files.
static Result<NewScheduled> with_sandbox(NewScheduled part, maps::Locator *locator,
                                         std::vector<maps::NumberedRule> rules, const policy::Entries &files) {
    for (const policy::Entry &file : files) {
        rules.push_back({step_files, site::resolve(file.path).path,
                         file.kind == policy::Kind::read_only ? policy::read_only_rights : policy::read_write_rights});
    }
    policy::RuleSet by_path;
    for (const auto &[origin, path, rights] : rules) {
        by_path.emplace(path, policy::Rule{rights});
    }
    compile::Patterns patterns;
    for (size_t number = 0; const auto &[origin, path, rights] : rules) {
        const compile::Location location = TRY(locator->of_path(std::string(policy::place_of(path))));
        if (policy::is_pattern(path)) {
            patterns.add_for_sandbox(location, path, rights, number++);
        } else {
            const bool is_protected = rights != policy::rights_with_patterns(by_path, parent_of(path));
            part.tree.add(location, compile::mark_of(rights, is_protected, number++));
        }
    }
    TRY(part.tree.add_patterns(patterns));
    part.workload.sets.push_back(std::move(rules));
    part.has_sandbox = true;
    return part;
}

bool is_job_cgroup(std::string_view path) {
    return parent_of(path).ends_with("slurmstepd.scope");
}

// slurmstepd runs in SCOPE/JOB/step_N/slurm, where only root can put a process.
bool is_slurmstepd_cgroup(std::string_view path) {
    return path.ends_with("/slurm") && is_job_cgroup(parent_of(parent_of(path)));
}

Result<std::string> Jobs::step_of(pid_t pid, uint64_t cgroup) const {
    const std::string path = TRY(cgroups_.of_process(pid));
    if (!is_slurmstepd_cgroup(path) || TRY(cgroups_.open(path)).id != cgroup) {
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

Result<NewScheduled> Jobs::with_grants(uint32_t project, const JobRequest &request, uint32_t level) {
    const policy::Project &terms = *TRY(projects_.find(registry_.project(project)));
    policy::Variables variables = {{"JOB_ID", request.job}};
    if (!terms.job_entries.empty()) { // or nothing needs the name service, which may be far away
        const os::User user = TRY(configuration_.names().find_user(request.uid));
        variables.insert({{"USER", user.name}, {"HOME", user.home}});
    }
    const auto add_grants = [](NewScheduled granted, maps::Locator *locator, const config::Snapshot &active,
                               const policy::Project &of, const policy::Variables &values,
                               const policy::Entries &files) -> Result<NewScheduled> {
        granted.workload.sets.resize(1);
        for (const auto &[path, rule] : TRY(site::job_rules(active.site, of, values, files))) {
            granted.grant(TRY(locator->of_path(path)), path, rule);
        }
        return granted;
    };
    NewScheduled tasks{project, BH_GRANTS | bh_start_flags(level), {.job = request.job}};
    tasks.flags |= request.is_extern ? BH_HOSTED : 0;
    for (const std::string &node : request.nodes) {
        if (const auto address = IpAddress::parse(node)) {
            tasks.tree.add_range({{*address}});
        }
    }
    return os::with_io_timeout(add_grants, tasks, &locator_, projects_.snapshot(), terms, variables,
                               files_of_step(request));
}

Result<Submitter> Jobs::submitter_of(const JobRequest &request) const {
    const std::vector<std::string> &hosts = projects_.config().settings.submit_hosts_without_agent;
    const auto is_submit_host = [&](const std::string &glob) {
        return policy::glob_matches(glob, request.submit_host);
    };
    if (!request.needs_ticket || (request.ticket.empty() && std::ranges::any_of(hosts, is_submit_host))) {
        return Submitter{request.uid};
    }
    if (request.ticket.empty()) {
        return fail(
            "it has no ticket that says who submitted it; use Slurm's own commands with bulkhead's plugin, on a host "
            "where the agent runs, or list {} under submit_hosts_without_agent",
            quote(request.submit_host));
    }
    Submitter submitter = TRY(tickets_.verify(request.ticket));
    if (submitter.user != request.uid && submitter.user != 0) {
        return fail("its ticket is another user's");
    }
    return submitter;
}

// A workload's own job runs in the workload's project, whichever account pays. It cannot join a job of another project,
// which may have files and devices of its own.
Result<uint32_t> Jobs::project_of_step(const Submitter &submitter, uint64_t job, const JobRequest &request,
                                       bool may_wait) {
    const bh_binding binding = scheduled_.binding_of(job);
    if (!submitter.keeps_project) {
        return binding.project;
    }
    const uint32_t own =
        submitter.project.empty()
            ? 0
            : TRY(projects_.id_of(TRY(configuration_.find_or_reload(submitter.project, may_wait))->name));
    if (!request.is_batch && submitter.job != request.job && binding.project != own) {
        return fail(
            "it was started from a workload of {}, and the job's account belongs to {}; choose one with --account",
            own != 0 ? "project " + submitter.project : "no project", binding.project != 0 ? "another" : "none");
    }
    return own;
}

Result<> Jobs::bind_submitted(const std::string &step, uint32_t project, const Submitter &submitter,
                              const JobRequest &request, uint32_t level) {
    NewScheduled whole{0, BH_OUTER_CGROUP | bh_start_flags(level), {.job = request.job}};
    if (project != 0) {
        whole = TRY(with_grants(project, request, level));
    }
    whole.flags |= BH_OWN_PROJECT;
    NewScheduled part{project, BH_OUTER_CGROUP, whole.workload};
    if (submitter.sandbox) {
        part = TRY(os::with_io_timeout(with_sandbox, part, &locator_, *submitter.sandbox, files_of_step(request)));
        part.flags |= submitter.has_containers ? BH_CONTAINERS : 0;
    }
    // slurmstepd gets its flag first, or the step's rules would hold it as root too.
    const os::Cgroup own = TRY(cgroups_.open(step + "/slurm"));
    if (!scheduled_.contains(own.id)) {
        TRY(scheduled_.bind(own, {.flags = BH_OUTER_CGROUP | BH_HOSTED, .workload = {.job = request.job}}));
    }
    TRY(scheduled_.bind(TRY(cgroups_.open(step)), whole));
    if (request.has_tasks) {
        TRY(scheduled_.bind(TRY(cgroups_.open(step + "/user")), part));
    }
    part.flags |= BH_HOSTED;
    return scheduled_.bind(own, part);
}

// slurmstepd still opens a refused step's files as its user, and runs its --task-epilog. Those get no project, and no
// file but /dev/null.
Failure Jobs::refuse(const std::string &step, const JobRequest &request, const Error &cause) {
    const Submitter nobody{.keeps_project = true, .sandbox = {{{"a refused step", "/dev/null", BH_READ | BH_WRITE}}}};
    const auto closed = cause.is_pending
                            ? Result<>()
                            : bind_submitted(step, 0, nobody, {.job = request.job, .has_tasks = request.has_tasks}, 0);
    return Failure(closed ? cause : closed.error());
}

Result<api::JobInfo> Jobs::bind(pid_t pid, uint64_t cgroup, const JobRequest &request, bool may_wait, uint32_t level) {
    const std::string step = TRY(step_of(pid, cgroup));
    const os::Cgroup job = TRY(cgroups_.open(std::string(parent_of(step))));
    const auto submitter = submitter_of(request);
    if (!submitter) {
        return refuse(step, request, submitter.error());
    }
    if (!scheduled_.contains(job.id)) {
        if (const std::string_view scope = parent_of(job.path);
            parent_of(scope).ends_with(".slice")) { // as slurmd's is
            configuration_.guard_jobs_in(std::string(scope));
        }
        if (!request.has_account) {
            return api::JobInfo{.needs_account = true};
        }
        const auto chosen = choose_binding(request, may_wait);
        if (!chosen && (chosen.error().is_pending || submitter->is_confined())) {
            return refuse(step, request, chosen.error());
        }
        if (!chosen) { // guarded, so that the reason reaches its output file
            TRY(scheduled_.bind(TRY(cgroups_.open(step)),
                                {.flags = BH_OUTER_CGROUP, .workload = {.job = request.job}}));
            return Failure(chosen.error());
        }
        TRY(scheduled_.bind(job, *chosen));
    }
    const auto project = project_of_step(*submitter, job.id, request, may_wait);
    if (!project) {
        return refuse(step, request, project.error());
    }
    api::JobInfo info{.project = registry_.project(*project), .has_sandbox = submitter->sandbox.has_value()};
    if (*project != 0 && !request.has_nodes && !request.has_tasks && TRY(projects_.find(info.project))->network.allow) {
        return api::JobInfo{.needs_nodes = true};
    }
    if (submitter->is_confined()) {
        if (const auto bound = bind_submitted(step, *project, *submitter, request, level); !bound) {
            return refuse(step, request, bound.error());
        }
    } else if (*project != 0 && request.has_tasks) {
        TRY(scheduled_.bind(TRY(cgroups_.open(step + "/user")), TRY(with_grants(*project, request, level))));
    }
    return info;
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

} // namespace bulkhead::daemon
