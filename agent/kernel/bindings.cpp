#include "agent/kernel/bindings.h"

#include "agent/kernel/skeleton.h"
#include "base/text.h"

namespace bulkhead::kernel {
namespace {

Result<CgroupState> act(const Programs &programs, const os::Cgroup &cgroup, bh_cgroup_action action,
                        const bh_binding &binding) {
    bh_cgroup_query &query = programs.skeleton().bss->cgroup_query;
    query = {.fd = cgroup.fd.get(), .action = action, .binding = binding};
    cgroup.path.copy(query.path, sizeof(query.path) - 1);
    switch (const int code = ask(programs.skeleton().progs.query_cgroup)) {
    case 0:
        return CgroupState{query.binding, query.subject};
    case ENOSPC:
        return fail("cannot bind {}: the node has {} bindings already", inert(cgroup.path), int{BH_MAX_BINDINGS});
    case ELOOP:
        return fail("cannot bind {}: it is {} or more levels deep", inert(cgroup.path), int{BH_MAX_CGROUP_LEVEL});
    default:
        return fail_with(code, "cannot reach the cgroup {}", inert(cgroup.path));
    }
}

Result<Peer> ask_of_peer(const Programs &programs, const bh_peer_query &question) {
    bh_peer_query &query = programs.skeleton().bss->peer_query;
    query = question;
    if (const int code = ask(programs.skeleton().progs.query_peer); code != 0) {
        return fail_with(code, "cannot identify the caller");
    }
    return Peer{query.cgroup, query.subject};
}

} // namespace

Result<CgroupState> read_binding(const Programs &programs, const os::Cgroup &cgroup) {
    return act(programs, cgroup, BH_CGROUP_READ, {});
}

Result<> write_binding(const Programs &programs, const os::Cgroup &cgroup, const bh_binding &binding) {
    TRY(act(programs, cgroup, BH_CGROUP_WRITE, binding));
    if (!is_bound(binding) && binding.flags == 0) {
        erase(programs.skeleton().maps.bindings, cgroup.id);
    }
    return {};
}

Result<> match_patterns(const Programs &programs, const os::Cgroup &cgroup) {
    TRY(act(programs, cgroup, BH_CGROUP_MATCH, {}));
    return {};
}

bool has_binding(const Programs &programs, uint64_t cgroup) {
    bh_binding binding{};
    return bpf_map_lookup_elem(bpf_map__fd(programs.skeleton().maps.bindings), &cgroup, &binding) == 0 ||
           errno != ENOENT;
}

std::map<uint64_t, bh_binding> all_bindings(const Programs &programs) {
    const auto entries = entries_of<uint64_t, bh_binding>(programs.skeleton().maps.bindings);
    return {entries.begin(), entries.end()};
}

Result<Peer> identify_peer(const Programs &programs, int socket) {
    return ask_of_peer(programs, {.fd = socket});
}

Result<uint64_t> cgroup_behind(const Programs &programs, int socket, int held) {
    return TRY(ask_of_peer(programs, {.fd = socket, .through = static_cast<__u32>(held) + 1})).cgroup;
}

} // namespace bulkhead::kernel
