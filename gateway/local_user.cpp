#include "gateway/local_user.h"

#include "base/cgroups.h"
#include "base/processes.h"

#include <map>
#include <mutex>
#include <set>
#include <sstream>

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

// The numbers on one line of /proc/PID/status.
std::vector<uint32_t> ids_in(const std::string &status, const std::string &label) {
    const size_t at = status.find("\n" + label + ":");
    std::vector<uint32_t> ids;
    if (at != std::string::npos) {
        const size_t start = at + label.size() + 2;
        std::istringstream line(status.substr(start, status.find('\n', start) - start));
        for (uint32_t id = 0; line >> id;) {
            ids.push_back(id);
        }
    }
    return ids;
}

std::vector<os::Credentials> from_processes(uid_t uid, uint64_t cgroup_id) {
    constexpr size_t for_files = 3; // after the real, the effective and the saved id
    std::vector<os::Credentials> distinct;
    std::set<std::pair<gid_t, std::vector<gid_t>>> seen;
    const auto cgroup = find_cgroup(cgroup_id);
    for (const pid_t thread : cgroup ? os::threads_in(*cgroup) : std::vector<pid_t>()) {
        const std::string status = os::read_file(fmt::format("/proc/{}/status", thread)).value_or("");
        const auto uids = ids_in(status, "Uid");
        const auto gids = ids_in(status, "Gid");
        const auto groups = ids_in(status, "Groups");
        if (uids.size() > for_files && gids.size() > for_files && uids[for_files] == uid &&
            seen.emplace(gids[for_files], groups).second) {
            distinct.push_back({uid, gids[for_files], groups});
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
