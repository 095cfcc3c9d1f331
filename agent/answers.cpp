#include "agent/agent.h"
#include "agent/kubernetes/gate.h"
#include "agent/requests/edits.h"
#include "agent/requests/own_denials.h"

namespace bulkhead::daemon {

using namespace control;

// Each request has passed check_permission().
struct Agent::Answers {
    Agent &agent;
    const Asker &asker;

    static Result<Reply> done(const Result<> &result) {
        return result ? Result<Reply>(Done()) : Failure(result.error());
    }

    [[nodiscard]] Result<const policy::Project *> project(const std::string &name) const {
        return project_for(asker, name, agent.registry_, agent.configuration_);
    }

    Result<Reply> operator()(const StatusRequest &request) const {
        return request.is_brief ? agent.brief_status() : agent.status(asker.is_administrator());
    }

    Result<Reply> operator()(const DetachRequest & /*request*/) const {
        const std::string &gate = agent.options_.gate_directory;
        TRY(gate.empty() ? Result<>() : kubernetes::remove_gate(gate));
        agent.is_detached_ = true; // even if only in part
        TRY(agent.kernel_.detach());
        return Done();
    }

    Result<Reply> operator()(const ReloadRequest &request) const {
        if (!request.is_forced) {
            return done(agent.configuration_.reload_if_changed());
        }
        return done(request.only_changes ? agent.configuration_.reload_changes() : agent.configuration_.reload());
    }

    Result<Reply> operator()(const FilesRequest &request) const {
        return TRY(files_for(request, agent.projects_, agent.configuration_));
    }

    Result<Reply> operator()(const VouchRequest &request) const {
        return done(vouch_for(request, agent.projects_, agent.configuration_));
    }

    Result<Reply> operator()(const BindRequest &request) const {
        const uint32_t id =
            TRY(agent.projects_.id_of(TRY(agent.configuration_.find(request.project, asker.may_wait))->name));
        return done(agent.manual_bindings_.bind(request.cgroup, id));
    }

    Result<Reply> operator()(const UnbindRequest &request) const {
        return done(agent.manual_bindings_.unbind(request.cgroup));
    }

    Result<Reply> operator()(const ProjectRequest &request) const {
        return TRY(agent.launches_.describe(asker, TRY(project(request.project))));
    }

    Result<Reply> operator()(const ConfineRequest &request) const {
        return done(agent.launches_.confine(asker, TRY(project(request.project)), request));
    }

    Result<Reply> operator()(const NoteRequest &request) const {
        for (const std::string &line : request.lines) {
            agent.launch_log_.add(asker.caller, line);
        }
        return Done();
    }

    Result<Reply> operator()(const JobRequest &request) const {
        return TRY(agent.jobs_.bind(asker.caller.pid, asker.peer.cgroup, request, asker.may_wait, asker.peer.level));
    }

    Result<Reply> operator()(const WhyRequest &request) const {
        TRY(project(request.project));
        return TRY(agent.questions_.why(request));
    }

    Result<Reply> operator()(const AuthorizeRequest &request) const {
        if (asker.peer.is_confined() || request.project.empty()) {
            return TRY(agent.questions_.authorize(asker, request.inquiry));
        }
        return TRY(agent.questions_.explain_data(TRY(project(request.project))->name, {}, request.inquiry));
    }

    Result<Reply> operator()(const WorkloadsRequest &request) const { return agent.census_.list(asker, request); }

    Result<Reply> operator()(const VerdictsRequest &request) const { return TRY(agent.census_.judge(asker, request)); }

    Result<Reply> operator()(const FreezeRequest &request) const { return done(agent.census_.freeze(asker, request)); }

    Result<Reply> operator()(const CallerRequest &request) const {
        return TRY(agent.questions_.describe_caller(asker, request));
    }

    Result<Reply> operator()(const DenialsRequest &request) const {
        agent.recorder_.catch_up(std::chrono::milliseconds(asker.is_administrator() ? 2000 : 20));
        return TRY(own_denials(asker, request.after, denials::store_path(agent.options_.paths.state_directory),
                               agent.registry_, agent.cgroups_));
    }
};

Result<Reply> Agent::answer(const Caller &caller, std::string_view line, bool may_wait) {
    if (is_detached_) {
        return fail("the agent has been detached");
    }
    const Asker asker{caller, TRY(kernel_.bindings().peer_of(caller.socket)), may_wait};
    const auto respond = [&]() -> Result<Reply> {
        const Request request = TRY(decode_request(line));
        TRY(check_permission(asker, request, projects_.config().settings, cgroups_, configuration_.names()));
        return std::visit(Answers{*this, asker}, request);
    };
    const uid_t user = caller.credentials.uid;
    if (user == 0 && !asker.peer.is_bound()) { // slurmstepd too
        return respond();
    }
    const uint64_t share = projects_.config().settings.quotas.time;
    const auto start = Turns::Clock::now();
    TRY(turns_.admit(user, share, start));
    auto reply = respond();
    turns_.charge(user, share, start, Turns::Clock::now());
    return reply;
}

} // namespace bulkhead::daemon
