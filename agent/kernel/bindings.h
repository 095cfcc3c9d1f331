// Reads and writes what is tied to cgroups. The kernel's map is the only record.
#pragma once

#include "agent/kernel/programs.h"
#include "base/cgroups.h"

#include <map>

namespace bulkhead::kernel {

struct CgroupState {
    bh_binding own;
    bh_subject effective; // with its ancestors'
};

struct Peer {
    uint64_t cgroup;
    bh_subject subject;

    [[nodiscard]] bool is_confined() const { return (subject.flags & (BH_BOUND | BH_GUARD)) != 0; }
};

inline bool is_bound(const bh_binding &binding) {
    return (binding.project | binding.matched | binding.rules) != 0;
}

Result<CgroupState> read_binding(const Programs &programs, const os::Cgroup &cgroup);
Result<> write_binding(const Programs &programs, const os::Cgroup &cgroup, const bh_binding &binding);

// Tries the patterns on a cgroup that was made before the programs were attached.
Result<> match_patterns(const Programs &programs, const os::Cgroup &cgroup);

bool has_binding(const Programs &programs, uint64_t cgroup);           // the kernel drops it with the cgroup
std::map<uint64_t, bh_binding> all_bindings(const Programs &programs); // by cgroup id

// The process that connected `socket`, as it is now. An error if it has ended.
Result<Peer> identify_peer(const Programs &programs, int socket);

// `held` is a Unix socket of that process. Returns the cgroup that its other end was made in, which
// unlike a pid cannot pass to another process.
Result<uint64_t> cgroup_behind(const Programs &programs, int socket, int held);

} // namespace bulkhead::kernel
