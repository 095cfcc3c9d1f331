#include "agent/kernel/usage.h"

#include "agent/kernel/skeleton.h"

namespace bulkhead::kernel {
namespace {

template <typename Key, typename Value> MapUse use_of(const bpf_map *map) {
    return {bpf_map__name(map), entries_of<Key, Value>(map).size(), bpf_map__max_entries(map)};
}

} // namespace

std::vector<MapUse> map_use(const Programs &programs, size_t projects, size_t edges) {
    // The handover keeps the label that it was released under, and the projects, which are edges, keep theirs.
    const auto &maps = programs.skeleton().maps;
    return {use_of<uint64_t, bh_binding>(maps.bindings),
            {"projects", projects, BH_MAX_PROJECTS},
            use_of<bh_glob_key, bh_glob>(maps.patterns),
            use_of<uint32_t, uint64_t>(maps.filesystems),
            use_of<bh_counter_key, uint64_t>(maps.counters),
            {"notes", entries_of<bh_piece_key, bh_piece>(maps.pinned_store).size(), BH_MAX_PIECES},
            {"edges", edges, BH_MAX_EDGES}};
}

} // namespace bulkhead::kernel
