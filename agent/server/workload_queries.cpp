#include "agent/server/workload_queries.h"

#include "agent/workloads/events.h"
#include "agent/workloads/jobs.h"
#include "base/processes.h"
#include "base/text.h"
#include "denials/denial.h"
#include "denials/store.h"
#include "policy/decision/inquiry.h"

#include <algorithm>

namespace bulkhead::daemon {
namespace {

static_assert(BH_ENFORCE_NONE == static_cast<int>(policy::Mode::audit) &&
              BH_ENFORCE_OWNERSHIP == static_cast<int>(policy::Mode::ownership));

// A cgroup is a user's if one of its first threads is.
bool may_inspect(const Requester &requester, const os::Cgroup &cgroup) {
    constexpr size_t threads_tried = 16;
    if (requester.is_administrator()) {
        return true;
    }
    std::vector<pid_t> threads = os::threads_in(cgroup);
    threads.resize(std::min(threads.size(), threads_tried));
    return std::ranges::any_of(
        threads, [&](pid_t thread) { return os::user_of_process(thread) == requester.caller.credentials.uid; });
}

} // namespace

Result<WorkloadQueries::Bound> WorkloadQueries::open_bound(const std::string &path) const {
    os::Cgroup cgroup = TRY(cgroups_.open(TRY(normal_path(path))));
    const bh_subject subject = TRY(bindings_.read(cgroup)).effective;
    if (bh_is_bound(&subject) == 0 || is_slurmstepd_cgroup(cgroup.path)) {
        return fail("{} is in no workload", quote(path));
    }
    return Bound{std::move(cgroup), subject};
}

Result<api::WorkloadInfo> WorkloadQueries::describe(const Bound &bound) const {
    os::Cgroup own = TRY(cgroups_.open(bound.cgroup.path));
    while (!sandboxes_.contains(own.id) && !maps::is_bound(TRY(bindings_.read(own)).own) && own.path != "/") {
        own = TRY(cgroups_.open(std::string(parent_of(own.path))));
    }
    const auto workload = registry_.workload(workload_cgroup_of(registry_, cgroups_, own.path));
    api::WorkloadInfo info{bound.cgroup.path,
                           own.path,
                           "cgroup",
                           registry_.project(bound.subject.project),
                           mode_name(static_cast<policy::Mode>(bound.subject.mode)),
                           workload->session,
                           workload->job,
                           workload->name_space,
                           workload->pod,
                           workload->container};
    if (sandboxes_.contains(own.id)) {
        info.kind = "sandbox";
    } else if (!info.pod.empty() || !info.job.empty()) {
        info.kind = info.pod.empty() ? "job" : "pod";
    }
    return info;
}

// A cgroup may end at any moment, so an error only leaves it out.
api::WorkloadList WorkloadQueries::list(const Requester &requester, const api::WorkloadsRequest &request) const {
    api::WorkloadList list{.knows_project = request.project.empty() || projects_.find(request.project)};
    list.top = cgroups_.open("/").value_or(os::Cgroup()).id;
    for (const std::string &path : request.cgroups) {
        const auto bound = open_bound(path);
        if (!bound || (!request.project.empty() && registry_.project(bound->subject.project) != request.project)) {
            continue;
        }
        if (!may_inspect(requester, bound->cgroup)) {
            list.withheld++;
        } else if (auto info = describe(*bound)) {
            list.workloads.push_back(std::move(*info));
        }
    }
    return list;
}

policy::Explanation WorkloadQueries::explain(const Requester &requester, const Bound &bound,
                                             const bh_verdict_query &verdict) const {
    policy::Explanation answer{.project = registry_.project(bound.subject.project),
                               .allowed = verdict.reason == BH_ALLOWED,
                               .enforced = verdict.is_audited == 0};
    answer.reason = answer.allowed ? "" : policy::reason_name(verdict.reason);
    if (!answer.allowed && requester.is_administrator()) {
        answer.owner_project = verdict.owner != bound.subject.project ? registry_.project(verdict.owner) : "";
        std::string rule = registry_.rule({.cgroup = workload_cgroup_of(registry_, cgroups_, bound.cgroup.path),
                                           .project = bound.subject.project,
                                           .rule = verdict.rule,
                                           .set = static_cast<uint8_t>(verdict.set)});
        answer.rules.resize(rule.empty() ? 0 : 1, rule);
    }
    return answer;
}

Result<api::Verdicts> WorkloadQueries::check_files(const Requester &requester,
                                                   const api::VerdictsRequest &request) const {
    const auto bound = open_bound(request.cgroup);
    if (!bound || !may_inspect(requester, bound->cgroup)) {
        return api::Verdicts(); // it may have ended
    }
    api::Verdicts verdicts;
    for (const auto &[fd, need] : request.files) {
        const bh_verdict_query query{bound->subject, requester.caller.socket, fd, need & BH_RIGHTS};
        verdicts.files.push_back(explain(requester, *bound, TRY(bindings_.query_verdict(query))));
    }
    return verdicts;
}

Result<> WorkloadQueries::freeze(const Requester &requester, const api::FreezeRequest &request) const {
    const Bound bound = TRY(open_bound(request.cgroup));
    if (!requester.is_administrator() &&
        sandboxes_.quota_uid_in(bound.cgroup.id, std::nullopt) != requester.caller.credentials.uid) {
        return fail("only root may freeze what is not the caller's own sandbox");
    }
    return os::write_file("cgroup.freeze", request.is_frozen ? "1" : "0", bound.cgroup.fd.get());
}

Result<std::vector<denials::Denial>> WorkloadQueries::denials_of_relay(const Requester &requester,
                                                                       const api::RefusalsRequest &request) {
    const uid_t user = requester.caller.credentials.uid;
    if (const std::string path = sandboxes_.path_of(request.cgroup, requester.peer.cgroup);
        !path.empty() && !relays_.contains(request.cgroup)) {
        std::erase_if(relays_, [&](const auto &relay) { return !registry_.has_workload(relay.first); });
        if (const Bound bound = TRY(open_bound(path)); may_inspect(requester, bound.cgroup)) {
            relays_[request.cgroup] = {user, requester.peer.cgroup, registry_.project(bound.subject.project)};
        }
    }
    const auto relay = relays_.find(request.cgroup);
    if (relay == relays_.end() || relay->second.user != user || relay->second.cgroup != requester.peer.cgroup) {
        return fail("only a sandbox's own relay reports for it");
    }
    const auto workload = registry_.workload(request.cgroup);
    const denials::Time time = denials::now();
    std::vector<denials::Denial> found;
    found.reserve(request.refusals.size());
    for (const api::RelayRefusal &refusal : request.refusals) {
        found.push_back({.time = time,
                         .last_time = time,
                         .node = denials::node_name(),
                         .project = relay->second.project,
                         .reason = refusal.reason,
                         .operation = refusal.operation,
                         .access = refusal.access,
                         .path = refusal.path,
                         .layer = "relay",
                         .rule = refusal.rule,
                         .comm = refusal.comm,
                         .exe = refusal.exe,
                         .job = workload->job,
                         .pod = workload->pod,
                         .session = workload->session,
                         .name_space = workload->name_space,
                         .container = workload->container,
                         .enforced = refusal.enforced,
                         .pid = static_cast<uint32_t>(refusal.pid),
                         .uid = user,
                         .count = refusal.count,
                         .cgroup = request.cgroup});
    }
    return found;
}

std::vector<denials::Access> WorkloadQueries::accesses_of_gateway(const api::ServedRequest &request) const {
    denials::Access record = access_by(request.cgroup, registry_);
    record.time = denials::now();
    record.project = request.project;
    record.operation = "gateway";
    record.access = request.is_write ? "write" : "read";
    record.uid = request.uid;
    std::vector<denials::Access> records;
    for (const std::string &path : request.paths) {
        // The gateway may have read a change of the configuration first.
        const auto *top = path.starts_with('/') ? nearest(projects_.site().recorded, path) : nullptr;
        record.owner_project = top != nullptr ? top->second.project : "";
        record.path = top != nullptr ? rebased(path, top->first, top->second.path) : path;
        records.push_back(record);
    }
    return records;
}

Result<api::DenialPage> WorkloadQueries::own_denials(const Requester &requester, const api::DenialsRequest &request,
                                                     const std::string &store) const {
    constexpr int64_t rows_per_page = 2000; // rows searched, so that no caller blocks the loop for long
    const maps::Peer &peer = requester.peer;
    int64_t after = request.after;
    api::DenialPage page{.reached = after};
    if (after < 0 || after > INT64_MAX - rows_per_page) {
        return page;
    }
    const bool is_workload = peer.is_workload() && !sandboxes_.is_launcher(peer.cgroup);
    // Cgroup ids start again with each boot.
    const denials::Filter filter{.since = is_workload ? denials::time_since_boot(0) : denials::Time()};
    const uint64_t cgroup =
        peer.has(BH_OUTER_CGROUP)
            ? workload_cgroup_of(registry_, cgroups_, TRY(cgroups_.of_process(requester.caller.pid)))
            : peer.cgroup;
    const auto add = [&](denials::Denial denial) {
        if (is_workload ? denial.cgroup == cgroup : denial.uid == requester.caller.credentials.uid) {
            denial.owner_project.clear();
            // With the cgroup, by which `denials --last` tells one sandbox's from another's.
            page.lines.push_back(denials::json_line(denial).insert(1, fmt::format(R"("cgroup":{},)", denial.cgroup)));
        }
    };
    const denials::Time since(std::chrono::microseconds(after == 0 ? request.since : 0));
    after = std::max(after, TRY(denials::first_stored_id(store, since)) - 1);
    page.reached = TRY(denials::read_store(store, filter, {after, after + rows_per_page}, add));
    page.is_last = page.reached < after + rows_per_page;
    return page;
}

} // namespace bulkhead::daemon
