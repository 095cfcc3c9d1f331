#include "agent/server/neighbour_queries.h"

#include "agent/workloads/record.h"
#include "base/listeners.h"
#include "base/processes.h"
#include "base/text.h"

namespace bulkhead::daemon {

Result<NeighbourQueries::Asker> NeighbourQueries::asker_of(pid_t pid, const std::string &project) const {
    if (pid == 0) {
        return Asker{{project, project.empty() ? policy::Mode::enforce : TRY(projects_.find(project))->mode}};
    }
    const os::Cgroup cgroup = TRY(cgroups_.open(TRY(cgroups_.of_process(pid))));
    const maps::Peer peer{cgroup.id, TRY(bindings_.read(cgroup)).effective};
    if (!peer.is_confined() || peer.is_broken()) {
        return fail("process {} is {}", pid, peer.is_broken() ? "denied everything" : "not confined");
    }
    const auto workload = registry_.workload(workload_cgroup_of(registry_, cgroups_, cgroup.path));
    return Asker{{registry_.project(peer.subject.project), static_cast<policy::Mode>(peer.subject.mode),
                  peer.is_login() ? os::user_of_process(pid) : std::nullopt},
                 workload->mounts,
                 peer.has(BH_GRANTS) ? peer.subject.sets[1] : 0,
                 workload->has_relay && peer.is_bound()};
}

std::string NeighbourQueries::project_of(const Result<os::Cgroup> &cgroup) const {
    const auto state = cgroup ? bindings_.read(*cgroup) : Failure(cgroup.error());
    return state && state->effective.kind != BH_KIND_FREE ? registry_.project(state->effective.project) : "";
}

Result<policy::Explanation> NeighbourQueries::why(const api::WhyConnectRequest &request) const {
    const Asker asker = TRY(asker_of(request.pid, request.project));
    const auto address = IpAddress::parse(request.address);
    if (!address) {
        return fail("bad message: {} is no address", quote(request.address));
    }
    if (asker.has_own_network) {
        return fail("only its relay knows the network rules of a running sandbox; see `bulkhead denials`");
    }
    const SocketAddress destination{*address, request.port};
    const auto network_of = [&](const std::string &name) -> const policy::ProjectNetwork & {
        static const policy::ProjectNetwork none;
        const auto project = projects_.find(name);
        return project ? (*project)->network : none;
    };
    if (!os::is_own_address(*address)) {
        const bool is_node_of_job = asker.grants != 0 && edges_.find(compile::key_of_range(asker.grants, {{*address}}));
        return explain_address(asker.neighbour, network_of(asker.neighbour.project), destination,
                               is_node_of_job || machine_.is_service(destination));
    }
    const std::optional<os::Listener> listener = TRY(os::find_listener(destination));
    if (!listener) {
        return policy::Explanation{.project = asker.neighbour.project,
                                   .path = policy::address_text(destination),
                                   .rules = {"nothing listens there now"}};
    }
    const std::string owner = project_of(cgroups_.open_by_id(listener->cgroup));
    std::vector<policy::PortShare> shares = network_of(owner).shares;
    std::erase_if(shares, [&](const policy::PortShare &share) { return share.port != request.port; });
    return explain_use(asker.neighbour, {owner, listener->user}, policy::address_text(destination), shares);
}

Result<policy::Explanation> NeighbourQueries::why(const api::WhyRequest &request, policy::Explanation by_rules) const {
    const std::string &path = request.inquiry.path;
    if (!starts_with_any(path, {"/proc/", "/dev/shm/", "/dev/mqueue/", "/dev/hugepages/"}) ||
        (!by_rules.allowed && by_rules.enforced)) {
        return by_rules;
    }
    const Asker asker = TRY(asker_of(request.pid, request.project));
    policy::Possession thing;
    if (path.starts_with("/proc/")) {
        const pid_t pid = to_integer<pid_t>(split(path, '/').at(1)).value_or(-1);
        const auto cgroup = cgroups_.of_process(pid);
        thing = {cgroup && pid > 0 ? project_of(cgroups_.open(*cgroup)) : "", os::user_of_process(pid)};
    } else if (const auto file = os::open_resolved(path);
               file && !projects_.site().owners.root_of(path) &&
               (request.pid != 0 ? asker.mounts : request.mounts).private_at(path) == nullptr) {
        thing.project = registry_.project(machine_.maker_of(file->get()));
    }
    policy::Explanation answer = explain_use(asker.neighbour, thing, path);
    return answer.allowed ? by_rules : answer;
}

} // namespace bulkhead::daemon
