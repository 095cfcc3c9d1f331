#include "gateway/recording.h"

#include "api/client.h"

namespace bulkhead::gateway {

// By any path, since a bind mount may show a recorded directory elsewhere.
std::optional<std::string> recorded_name_of(const Access &access, const std::string &place) {
    const PathMap<site::Recorded> &recorded = access.loaded().snapshot->site.recorded;
    if (recorded.empty()) {
        return std::nullopt;
    }
    const policy::Mounts &mounts = *access.loaded().mounts;
    for (const policy::FsPath &trail : mounts.fs_paths_to(place)) {
        for (policy::Alias &alias : mounts.aliases_of(trail)) {
            if (nearest(recorded, alias.path) != nullptr) {
                return std::move(alias.path);
            }
        }
    }
    return std::nullopt;
}

Checked<void> record(const Access &access, const std::vector<std::string> &names, bool is_write) {
    constexpr size_t per_request = 64; // which fit a request however long they are
    const Caller &caller = access.caller();
    api::ServedRequest request{access.project(), caller.workload.cgroup, caller.user ? caller.user->uid() : UINT32_MAX,
                               is_write};
    for (size_t start = 0; start < names.size(); start += per_request) {
        request.paths.assign(&names[start], names.data() + std::min(start + per_request, names.size()));
        if (const auto stored = api::ask(request); !stored) {
            return refuse(503, "not_recorded",
                          "its project records each access, which takes bulkhead's agent on the gateway's node: " +
                              stored.error().message);
        }
    }
    return {};
}

} // namespace bulkhead::gateway
