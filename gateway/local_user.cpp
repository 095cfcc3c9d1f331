#include "gateway/local_user.h"

#include "base/cgroups.h"
#include "base/processes.h"

#include <map>
#include <mutex>
#include <set>

namespace bulkhead::gateway {
namespace {

os::Credentials from_user_database(uid_t uid) {
    const os::User user = os::find_user(std::to_string(uid)).value_or(os::User());
    return {uid, user.name.empty() ? no_group : user.credentials.gid, os::find_groups_of(user)};
}

// Opening a cgroup by its id takes a capability. So one walk indexes them all, and only a new cgroup costs another.
Result<os::Cgroup> find_cgroup(uint64_t id) {
    static std::mutex mutex;
    static std::optional<os::MountedCgroups> cgroups;
    static std::map<uint64_t, std::string> paths;
    const std::scoped_lock lock(mutex);
    if (!paths.contains(id)) {
        cgroups = TRY(os::MountedCgroups::find(TRY(os::read_mounts())));
        paths.clear();
        for (const std::string &path : cgroups->descendants("/")) {
            if (const auto cgroup = cgroups->open(path)) {
                paths[cgroup->id] = path;
            }
        }
    }
    if (auto cgroup = cgroups->open(paths.contains(id) ? paths.at(id) : "/"); cgroup && cgroup->id == id) {
        return cgroup;
    }
    return fail("the cgroup {} has ended", id);
}

std::vector<os::Credentials> from_processes(uid_t uid, uint64_t cgroup_id) {
    std::vector<os::Credentials> distinct;
    std::set<std::pair<gid_t, std::vector<gid_t>>> seen;
    const auto cgroup = find_cgroup(cgroup_id);
    for (const pid_t thread : cgroup ? os::threads_in(*cgroup) : std::vector<pid_t>()) {
        if (auto who = os::credentials_of_thread(thread);
            who && who->uid == uid && seen.emplace(who->gid, who->groups).second) {
            distinct.push_back(std::move(*who));
        }
    }
    return distinct;
}

} // namespace

const std::vector<os::Credentials> &LocalUser::candidates() const {
    if (!candidates_) {
        candidates_ = cgroup_ ? from_processes(uid_, *cgroup_) : std::vector{from_user_database(uid_)};
    }
    return *candidates_;
}

} // namespace bulkhead::gateway
