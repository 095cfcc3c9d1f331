// Answers `ps`, `kill`, `denials` and relays. The commands find the processes themselves, which would block the agent's
// loop.
#pragma once

#include "agent/server/permissions.h"
#include "agent/workloads/sandboxes.h"
#include "denials/access.h"

namespace bulkhead::daemon {

class WorkloadQueries {
  public:
    WorkloadQueries(const os::Cgroups &cgroups, const maps::Bindings &bindings, const maps::Registry &registry,
                    const Projects &projects, const Sandboxes &sandboxes)
        : cgroups_(cgroups), bindings_(bindings), registry_(registry), projects_(projects), sandboxes_(sandboxes) {}

    [[nodiscard]] api::WorkloadList list(const Requester &requester, const api::WorkloadsRequest &request) const;
    Result<api::Verdicts> check_files(const Requester &requester, const api::VerdictsRequest &request) const;
    Result<> freeze(const Requester &requester, const api::FreezeRequest &request) const;
    // For a caller who cannot read the store: one page with ids above `after`, of a workload's cgroup or a user's uid.
    Result<api::DenialPage> own_denials(const Requester &requester, const api::DenialsRequest &request,
                                        const std::string &store) const;
    // The relay says what was refused. Whose sandbox it is comes from the agent's own records.
    Result<std::vector<denials::Denial>> denials_of_relay(const Requester &requester,
                                                          const api::RefusalsRequest &request);
    [[nodiscard]] std::vector<denials::Access> accesses_of_gateway(const api::ServedRequest &request) const;

  private:
    struct Relay {
        uid_t user;
        uint64_t cgroup;
        std::string project;
    };

    struct Bound {
        os::Cgroup cgroup;
        bh_subject subject;
    };

    Result<Bound> open_bound(const std::string &path) const;
    Result<api::WorkloadInfo> describe(const Bound &bound) const;
    [[nodiscard]] policy::Explanation explain(const Requester &requester, const Bound &bound,
                                              const bh_verdict_query &verdict) const;

    const os::Cgroups &cgroups_;
    const maps::Bindings &bindings_;
    const maps::Registry &registry_;
    const Projects &projects_;
    const Sandboxes &sandboxes_;
    std::map<uint64_t, Relay> relays_; // by their sandboxes' cgroups
};

} // namespace bulkhead::daemon
