#include "agent/server/own_denials.h"

#include "agent/workloads/record.h"
#include "denials/denial_json.h"
#include "denials/store.h"

namespace bulkhead::daemon {

constexpr int64_t rows_per_page = 2000; // searched, so that no caller holds the agent for long

Result<api::DenialPage> own_denials(const Requester &requester, int64_t after, const std::string &store,
                                    const maps::Registry &registry, const os::Cgroups &cgroups) {
    const maps::Peer &peer = requester.peer;
    api::DenialPage page{.reached = after};
    if (after < 0 || after > INT64_MAX - rows_per_page) {
        return page;
    }
    // Cgroup ids start again with each boot.
    const denials::Filter filter{.since = peer.is_confined() ? denials::time_since_boot(0) : denials::Time()};
    const uint64_t cgroup = peer.has(BH_OUTER_CGROUP)
                                ? holder_of(registry, cgroups, TRY(cgroups.of_process(requester.caller.pid)))
                                : peer.cgroup;
    const auto add = [&](denials::Denial denial) {
        if (peer.is_confined() ? denial.cgroup == cgroup : denial.uid == requester.caller.credentials.uid) {
            denial.owner_project.clear();
            // With the cgroup, by which `denials --last` tells one sandbox's from another's.
            page.lines.push_back(denials::json_line(denial).insert(1, fmt::format(R"("cgroup":{},)", denial.cgroup)));
        }
    };
    after = std::max(after, TRY(denials::first_stored_id(store)) - 1);
    page.reached = TRY(denials::read_store(store, filter, {after, after + rows_per_page}, add));
    page.is_last = page.reached < after + rows_per_page;
    return page;
}

} // namespace bulkhead::daemon
