// A workload's record in the pinned store, from which a restarted agent adopts it.
#pragma once

#include "agent/maps/maps.h"
#include "agent/maps/registry.h"

#include <chrono>

namespace bulkhead::daemon {

// An ended workload's last denials may still be in the ring, so the registry keeps it this long.
inline constexpr auto ended_workload_lifetime = std::chrono::seconds(30);

struct Record {
    std::string path; // of its cgroup
    uint64_t parent = 0;
    maps::Workload workload;
    std::optional<uid_t> quota_uid; // of a sandbox
};

std::string bytes_of(const Record &record);

Result<> write_record(maps::PinnedStore &pinned_store, maps::PinnedStore::Kind kind, uint64_t cgroup,
                      const Record &record);
std::map<uint64_t, Record> read_records(maps::PinnedStore &pinned_store, maps::PinnedStore::Kind kind);

// The cgroup itself or its closest ancestor that is a workload of the registry's, or 0.
uint64_t workload_cgroup_of(const maps::Registry &registry, const os::Cgroups &cgroups, std::string_view path);

} // namespace bulkhead::daemon
