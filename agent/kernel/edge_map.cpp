#include "agent/kernel/edge_map.h"

#include "agent/kernel/skeleton.h"

#include <algorithm>
#include <bit>

namespace bulkhead::kernel {
namespace {

constexpr __u32 only_slot = 0;
constexpr size_t least_capacity = 16384;
constexpr size_t batch_size = 4096;

Result<> write_edges(int map, std::span<const Edge> edges, uint32_t first_node, size_t &size) {
    for (; !edges.empty(); edges = edges.subspan(std::min(edges.size(), batch_size))) {
        std::vector<bh_edge_key> keys;
        std::vector<bh_edge> values;
        for (const Edge &edge : edges.first(std::min(edges.size(), batch_size))) {
            keys.emplace_back(edge.key).node += first_node;
            values.emplace_back(edge.value).node += first_node;
        }
        __u32 count = keys.size();
        const int status = bpf_map_update_batch(map, keys.data(), values.data(), &count, nullptr);
        size += count;
        if (status != 0) {
            return fail_with(-status, "cannot write the kernel's map of edges");
        }
    }
    return {};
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
    TRY(write_edges(larger.get(), all(), 0, copied));
    if (copied != size_) {
        return fail("cannot read all of the kernel's map of edges");
    }
    TRY(store(programs_->skeleton().maps.edges, only_slot, larger.get()));
    map_ = std::move(larger);
    capacity_ = capacity;
    return {};
}

Result<> EdgeMap::insert(std::span<const Edge> edges, uint32_t first_node) {
    TRY(reserve(size_ + edges.size()));
    return write_edges(map_.get(), edges, first_node, size_);
}

void EdgeMap::erase(const bh_edge_key &key) {
    size_ -= bpf_map_delete_elem(map_.get(), &key) == 0 ? 1 : 0;
}

std::optional<bh_edge> EdgeMap::find(const bh_edge_key &key) const {
    bh_edge edge{};
    return bpf_map_lookup_elem(map_.get(), &key, &edge) == 0 ? std::optional(edge) : std::nullopt;
}

std::vector<Edge> EdgeMap::all() const {
    return entries_of<bh_edge_key, bh_edge, Edge>(map_.get(), size_);
}

} // namespace bulkhead::kernel
