#include "agent/kernel/predecessor.h"

#include "agent/kernel/maps.h"
#include "agent/kernel/skeleton.h"
#include "agent/maps/tree_store.h"
#include "base/path.h"

namespace bulkhead::kernel {
namespace {

// Layout 1 has today's types in these maps. A layout that changes one keeps the old type here, and converts.
template <typename Key, typename Value> Result<os::Fd> open_map(const std::string &directory, const char *name) {
    os::Fd map(bpf_obj_get(child_of(directory, name).c_str()));
    if (!map) {
        return fail_errno("cannot open the earlier release's map {}/{}", directory, name);
    }
    if (const bpf_map_info info = TRY(info_of(map.get()));
        info.key_size != sizeof(Key) || info.value_size != sizeof(Value)) {
        return fail("{}/{} is of no layout that this release knows; run `bulkhead detach` first", directory, name);
    }
    return map;
}

template <typename Key, typename Value> std::map<std::string, std::string> contents_of(int map) {
    std::map<std::string, std::string> contents;
    for (const auto &[key, value] : entries_of<Key, Value, std::pair<Key, Value>>(map)) {
        contents[maps::bytes_of(key)] = maps::bytes_of(value);
    }
    return contents;
}

// Copies what differs from `copied`. The second reading finds what the old programs removed during the first.
template <typename Key, typename Value>
Result<> copy_changes(int from, const bpf_map *to, std::map<std::string, std::string> &copied) {
    const auto drop_removed = [&](const std::map<std::string, std::string> &now) {
        std::erase_if(copied, [&](const auto &entry) {
            return !now.contains(entry.first) && (bpf_map_delete_elem(bpf_map__fd(to), entry.first.data()), true);
        });
    };
    const auto contents = contents_of<Key, Value>(from);
    drop_removed(contents);
    for (const auto &[key, value] : contents) {
        // Where the new programs have made the entry themselves, theirs stands: ours may be half written.
        const __u64 flags = copied.contains(key) ? BPF_ANY : BPF_NOEXIST;
        if (std::exchange(copied[key], value) != value &&
            bpf_map_update_elem(bpf_map__fd(to), key.data(), value.data(), flags) != 0 && errno != EEXIST) {
            return fail_errno("cannot carry over the map of {}", bpf_map__name(to));
        }
    }
    drop_removed(contents_of<Key, Value>(from));
    return {};
}

template <size_t Size>
void add_growth(__u64 (&totals)[Size], const std::array<uint64_t, Size> &now,
                const std::array<uint64_t, Size> &before) {
    for (size_t index = 0; index < Size; index++) {
        shared(totals[index]) += now.at(index) - before.at(index);
    }
}

} // namespace

Result<Predecessor> Predecessor::open(const std::string &directory, const Pins &pins) {
    Predecessor old;
    old.globals_ = TRY(Globals::open(child_of(directory, Pins::globals)));
    old.patterns_ = TRY(open_map<bh_pattern_key, bh_pattern>(directory, "patterns"));
    old.edges_ = TRY(open_map<__u32, __u32>(directory, "edges"));
    old.handover_ = TRY(open_map<bh_piece_key, bh_piece>(directory, "notes"));
    old.counters_ = TRY(open_map<bh_counter_key, __u64>(directory, "counters"));
    old.bindings_.map = TRY(open_map<__u64, bh_binding>(directory, "bindings"));
    old.filesystems_.map = TRY(open_map<__u32, __u64>(directory, "filesystems"));
    old.terminals_.map = TRY(open_map<__u64, bh_subject>(directory, "terminals"));
    const os::Fd ring(bpf_obj_get(child_of(directory, "events").c_str()));
    if (!ring || bpf_obj_pin(ring.get(), pins.map_path("events").c_str()) != 0) {
        return fail_errno("cannot take over the earlier release's state in {}", directory);
    }
    for (const std::string &link : Pins::links_in(directory)) {
        if (!old.links_.emplace_back(bpf_obj_get(link.c_str()))) {
            return fail_errno("cannot open {}", link);
        }
    }
    return old;
}

Result<> Predecessor::copy_live_maps(const Programs &programs) {
    bulkhead_bpf &skeleton = programs.skeleton();
    TRY(copy_changes<__u64, bh_binding>(bindings_.map.get(), skeleton.maps.bindings, bindings_.copied));
    TRY(copy_changes<__u32, __u64>(filesystems_.map.get(), skeleton.maps.filesystems, filesystems_.copied));
    TRY(copy_changes<__u64, bh_subject>(terminals_.map.get(), skeleton.maps.terminals, terminals_.copied));
    shared(skeleton.bss->bound_levels) |= TRY(globals_.get<__u32>("bound_levels"));
    return {};
}

Result<> Predecessor::carry_counts(const Programs &programs) {
    bulkhead_bpf &skeleton = programs.skeleton();
    Counts now{entries_of<bh_counter_key, uint64_t, std::pair<bh_counter_key, uint64_t>>(counters_.get())};
    now.cross_project = TRY(globals_.get<decltype(now.cross_project)>("cross_project_denials"));
    now.losses = TRY(globals_.get<decltype(now.losses)>("losses"));
    add_growth(skeleton.bss->cross_project_denials, now.cross_project, counted_.cross_project);
    add_growth(skeleton.bss->losses, now.losses, counted_.losses);

    std::map<std::string, uint64_t> before;
    for (const auto &[key, count] : counted_.denials) {
        before[maps::bytes_of(key)] = count;
    }
    for (const auto &[key, count] : now.denials) {
        skeleton.bss->count_query = {key, count - before[maps::bytes_of(key)]};
        if (const int code = ask(skeleton.progs.add_count); code != 0) {
            return fail_with(code, "cannot carry over a count");
        }
    }
    counted_ = std::move(now);
    return {};
}

Result<> Predecessor::carry_over(const Programs &programs) {
    bulkhead_bpf &skeleton = programs.skeleton();
    skeleton.bss->is_standing_by = 1;
    skeleton.bss->last_node = TRY(globals_.get<__u32>("last_node"));
    skeleton.bss->last_filesystem = TRY(globals_.get<__u64>("last_filesystem"));

    // The first generation that the agent publishes removes the trees that no binding has.
    const os::Fd edges = TRY(inner_map(edges_.get()));
    TRY(TRY(open_edges(programs))->insert(entries_of<bh_edge_key, bh_edge, maps::Edge>(edges.get()), 0));
    std::map<std::string, std::string> pieces;
    TRY(copy_changes<bh_piece_key, bh_piece>(handover_.get(), skeleton.maps.handover, pieces));
    TRY(copy_live_maps(programs));
    return carry_counts(programs);
}

Result<> Predecessor::catch_up(const Programs &programs) {
    TRY(programs.wait_for_readers()); // for a mkdir that only the old programs have seen
    TRY(copy_live_maps(programs));
    auto &globals = *programs.skeleton().bss;
    shared(globals.binding_epoch) += 1ULL << BH_CGROUP_ID_BITS;
    shared(globals.cache_epoch)++;
    TRY(programs.wait_for_readers()); // for calls that were judged by half of a copy
    shared(globals.is_standing_by) = 0;
    return {};
}

// The kernel detaches programs one by one, in any order. Without the one that matches new cgroups, say, the others
// would take a workload for a stranger. Layout 1 cannot stand by, but is idle once no level has bindings.
Result<> Predecessor::make_idle(const Programs &programs) {
    const auto levels = shared(*TRY(globals_.find<__u32>("bound_levels")));
    const __u64 top_cgroup = 1;
    const bh_binding exempt{.flags = BH_EXEMPT};
    bpf_map_update_elem(bindings_.map.get(), &top_cgroup, &exempt, BPF_ANY); // ends every guard, unless it is full
    levels |= 1U;
    TRY(programs.wait_for_readers());
    const bh_pattern_key first{TRY(globals_.get<__u32>("current_owners")), 0};
    bpf_map_delete_elem(patterns_.get(), &first); // ends all matching, which would add levels again
    TRY(programs.wait_for_readers());
    levels = 0;
    return programs.wait_for_readers();
}

Result<> Predecessor::retire(const Programs &programs) {
    TRY(make_idle(programs));
    return carry_counts(programs);
}

} // namespace bulkhead::kernel
