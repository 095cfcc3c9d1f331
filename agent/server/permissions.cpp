#include "agent/server/permissions.h"

namespace bulkhead::daemon {
namespace {

using namespace api;

enum class Who { anyone, unconfined, gateway, administrator, slurmstepd };

// There is no default, so a new request does not compile until it is here.
struct WhoMayAsk {
    Who operator()(const ProjectRequest & /*request*/) const { return Who::anyone; }
    Who operator()(const ConfineRequest & /*request*/) const { return Who::anyone; }
    Who operator()(const LauncherRequest & /*request*/) const { return Who::anyone; }
    Who operator()(const TicketRequest & /*request*/) const { return Who::anyone; }
    Who operator()(const NoteRequest & /*request*/) const { return Who::anyone; }
    Who operator()(const RefusalsRequest & /*request*/) const { return Who::anyone; }
    Who operator()(const DenialsRequest & /*request*/) const { return Who::anyone; }
    Who operator()(const AuthorizeRequest & /*request*/) const { return Who::anyone; }

    Who operator()(const StatusRequest & /*request*/) const { return Who::unconfined; }
    Who operator()(const WorkloadsRequest & /*request*/) const { return Who::unconfined; }
    Who operator()(const VerdictsRequest & /*request*/) const { return Who::unconfined; }
    Who operator()(const FreezeRequest & /*request*/) const { return Who::unconfined; }
    Who operator()(const ReloadRequest &request) const {
        return request.is_forced ? Who::administrator : Who::unconfined;
    }
    Who operator()(const WhyRequest &request) const { return request.pid != 0 ? Who::administrator : Who::unconfined; }
    Who operator()(const WhyConnectRequest &request) const {
        return request.pid != 0 ? Who::administrator : Who::unconfined;
    }

    Who operator()(const CallerRequest & /*request*/) const { return Who::gateway; }
    Who operator()(const ServedRequest & /*request*/) const { return Who::gateway; }

    Who operator()(const BindRequest & /*request*/) const { return Who::administrator; }
    Who operator()(const UnbindRequest & /*request*/) const { return Who::administrator; }
    Who operator()(const FilesRequest & /*request*/) const { return Who::administrator; }
    Who operator()(const ValidateRequest & /*request*/) const { return Who::administrator; }
    Who operator()(const FlushAccessesRequest & /*request*/) const { return Who::administrator; }
    Who operator()(const PodsRequest & /*request*/) const { return Who::administrator; }
    Who operator()(const DetachRequest & /*request*/) const { return Who::administrator; }

    Who operator()(const JobRequest & /*request*/) const { return Who::slurmstepd; }
};

// The packaged unit is known by its cgroup, into which only root can put a process, so a site may give it any User=.
Result<> check_is_gateway(const Requester &requester, const policy::Settings &settings, const os::Cgroups &cgroups,
                          NameService &names) {
    const auto unit = cgroups.open("/system.slice/bulkhead-gateway.service");
    if (unit && unit->id == requester.peer.cgroup) {
        return {};
    }
    const os::Credentials &who = requester.caller.credentials;
    if (!TRY(names.is_member(who, {.users = settings.backend_users}))) {
        return fail(
            "the agent describes callers only to root, the unit bulkhead-gateway and backends; to run a gateway "
            "as user {0}, add `backends: {{users: [{0}]}}` to agent.yaml",
            who.uid);
    }
    return {};
}

} // namespace

Result<> check_permission(const Requester &requester, const Request &request, const policy::Settings &settings,
                          const os::Cgroups &cgroups, NameService &names) {
    const Who who = std::visit(WhoMayAsk(), request);
    const bool is_root = requester.caller.credentials.uid == 0;
    if (who == Who::slurmstepd) { // Jobs checks that its cgroup is a step's own
        return is_root && (!requester.peer.is_bound() || requester.peer.has(BH_HOSTED))
                   ? Result<>()
                   : fail("only slurmstepd may bind a job, and only where no match.cgroups covers it");
    }
    if (who != Who::anyone && (who == Who::unconfined ? requester.peer.is_workload() : requester.peer.is_confined())) {
        return fail("{}",
                    requester.peer.is_login() ? "only root may do this" : "a confined process can only narrow itself");
    }
    if (who == Who::gateway && !is_root) {
        return check_is_gateway(requester, settings, cgroups, names);
    }
    return who == Who::administrator && !is_root ? fail("only root may do this") : Result<>();
}

Result<const policy::Project *> project_for(const Requester &requester, const std::string &name,
                                            const maps::Registry &registry, Configuration &configuration) {
    if (requester.peer.is_broken()) {
        return fail("the caller's cgroup matches two projects, or one that no longer exists");
    }
    const std::string current = registry.project(requester.peer.subject.project);
    if (name.empty() || name == current) {
        return current.empty() ? nullptr : configuration.find_or_reload(current, requester.may_wait);
    }
    if (requester.peer.is_workload()) {
        return fail("a confined process cannot {} project", current.empty() ? "join a" : "change");
    }
    const policy::Project *project = TRY(configuration.find_or_reload(name, requester.may_wait));
    if (const os::Credentials &who = requester.caller.credentials;
        !TRY(configuration.names().is_member(who, *project))) {
        return fail("user {} is not among the members of project {} ({})", who.uid, name, project->origin);
    }
    return project;
}

Result<> RateLimiter::admit(uid_t user, uint64_t percent, Clock::time_point now) const {
    constexpr auto credit = std::chrono::milliseconds(500); // so that a few requests at once need not wait
    if (const auto paid = paid_at_.find(user); paid != paid_at_.end() && paid->second > now + credit) {
        return pending(fmt::format(
            "user {} is over the quota of {}% of the agent's time; it is quotas.time in agent.yaml", user, percent));
    }
    return {};
}

void RateLimiter::charge(uid_t user, uint64_t percent, Clock::time_point start, Clock::time_point end) {
    std::erase_if(paid_at_, [&](const auto &each) { return each.second < start; });
    paid_at_.try_emplace(user, start).first->second += (end - start) * 100 / static_cast<Clock::rep>(percent);
}

} // namespace bulkhead::daemon
