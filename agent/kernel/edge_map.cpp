#include "agent/kernel/edge_map.h"

#include "agent/kernel/skeleton.h"

#include <algorithm>
#include <bit>

namespace bulkhead::kernel {
namespace {

constexpr __u32 only_slot = 0;
constexpr size_t least_capacity = 16384;

Result<> write_edges(int map, std::span<const Edge> edges, size_t &size) {
    std::vector<bh_edge_key> keys(edges.size());
    std::vector<bh_edge> values(edges.size());
    std::ranges::transform(edges, keys.begin(), &Edge::key);
    std::ranges::transform(edges, values.begin(), &Edge::value);
    __u32 count = edges.size();
    const int status = bpf_map_update_batch(map, keys.data(), values.data(), &count, nullptr);
    size += count;
    return status == 0 ? Result<>() : fail_with(-status, "cannot write the kernel's map of edges");
}

} // namespace

Result<EdgeMap> EdgeMap::open(const Programs &programs) {
    EdgeMap edges;
    edges.programs_ = &programs;
    __u32 id = 0;
    if (bpf_map_lookup_elem(bpf_map__fd(programs.skeleton().maps.edges), &only_slot, &id) != 0) {
        TRY(errno == ENOENT ? edges.reserve(least_capacity) : fail_errno("cannot read the kernel's map of edges"));
        return edges;
    }
    edges.map_ = os::Fd(bpf_map_get_fd_by_id(id));
    bpf_map_info info{};
    if (__u32 size = sizeof(info); !edges.map_ || bpf_obj_get_info_by_fd(edges.map_.get(), &info, &size) != 0) {
        return fail_errno("cannot open the kernel's map of edges");
    }
    edges.capacity_ = info.max_entries;
    edges.size_ = edges.all().size();
    return edges;
}

// The copy equals the original when it takes its place, so a walk may use both.
Result<> EdgeMap::reserve(size_t size) {
    if (size <= capacity_) {
        return {};
    }
    if (size > BH_MAX_EDGES) {
        return fail("the kernel's map of edges is full at {} entries", int{BH_MAX_EDGES});
    }
    const size_t capacity = std::bit_ceil(size);
    const bpf_map_create_opts options{.sz = sizeof(options), .map_flags = BPF_F_NO_PREALLOC};
    os::Fd larger(bpf_map_create(BPF_MAP_TYPE_HASH, "edges", sizeof(bh_edge_key), sizeof(bh_edge), capacity, &options));
    if (!larger) {
        return fail_errno("cannot make a map of {} edges", capacity);
    }
    size_t copied = 0;
    TRY(write_edges(larger.get(), all(), copied));
    if (copied != size_) {
        return fail("cannot read all of the kernel's map of edges");
    }
    TRY(store(programs_->skeleton().maps.edges, only_slot, larger.get()));
    map_ = std::move(larger);
    capacity_ = capacity;
    return {};
}

Result<> EdgeMap::insert(std::span<const Edge> edges) {
    TRY(reserve(size_ + edges.size()));
    return write_edges(map_.get(), edges, size_);
}

void EdgeMap::erase(const bh_edge_key &key) {
    size_ -= bpf_map_delete_elem(map_.get(), &key) == 0 ? 1 : 0;
}

std::optional<bh_edge> EdgeMap::find(const bh_edge_key &key) const {
    bh_edge edge{};
    return bpf_map_lookup_elem(map_.get(), &key, &edge) == 0 ? std::optional(edge) : std::nullopt;
}

std::vector<Edge> EdgeMap::all() const {
    return entries_of<bh_edge_key, bh_edge, Edge>(map_.get());
}

} // namespace bulkhead::kernel
