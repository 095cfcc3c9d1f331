// All that the agent's parts ask of the kernel. agent/kernel implements it with libbpf, and the unit tests in memory.
// An error's code is ENOSPC where a map is full.
#pragma once

#include "base/address.h"
#include "base/cgroups.h"
#include "compile/compile.h"

#include <set>
#include <span>

namespace bulkhead::maps {

struct CgroupState {
    bh_binding own;
    bh_subject effective; // with its ancestors'
};

inline bool is_bound(const bh_binding &binding) {
    return (binding.project | binding.matched | binding.rules) != 0;
}

// A process, by its cgroup.
struct Peer {
    uint64_t cgroup;
    bh_subject subject;
    uint32_t level = 0; // of the user namespace that owns its mounts

    [[nodiscard]] bool has(bh_flag flag) const { return (subject.flags & flag) != 0; }
    [[nodiscard]] bool is_confined() const { return subject.kind != BH_KIND_FREE; }
    [[nodiscard]] bool is_login() const { return subject.kind == BH_KIND_LOGIN; }
    [[nodiscard]] bool is_workload() const { return is_confined() && !is_login(); }
    [[nodiscard]] bool is_bound() const { return bh_is_bound(&subject) != 0; }
    [[nodiscard]] bool is_broken() const { return subject.kind == BH_KIND_BROKEN; }
    [[nodiscard]] bool may_mount() const { return bh_may_mount(&subject, static_cast<bh_mode>(subject.mode)) != 0; }
    [[nodiscard]] bool is_in_container() const { // of the workload's own making
        return is_bound() && has(BH_CONTAINERS) && level > bh_start_level(subject.flags);
    }
};

// The cgroups that match a pattern, and have found no room for a binding.
struct Overflow {
    uint64_t cgroups = 0;
    bool is_unrecorded = false; // there are more, which the kernel knows only by a range of ids
};

// What is tied to cgroups. The kernel's map is the only record, and drops an entry with its cgroup.
class Bindings {
  public:
    virtual ~Bindings() = default;

    virtual Result<CgroupState> read(const os::Cgroup &cgroup) const = 0;
    virtual Result<> write(const os::Cgroup &cgroup, const bh_binding &binding) = 0;
    // Matches a cgroup that was made before the current cgroup patterns were loaded.
    virtual Result<> match_patterns(const os::Cgroup &cgroup) = 0;

    [[nodiscard]] virtual Overflow overflow() const = 0;
    virtual Result<> retry_overflowed(const os::Cgroup &cgroup) = 0; // binds it, if it has overflowed and now fits

    [[nodiscard]] virtual bool contains(uint64_t cgroup) const = 0;
    [[nodiscard]] virtual std::map<uint64_t, bh_binding> all() const = 0; // by cgroup id. Safe from any thread

    // The process that connected `socket`, as it is now. An error if it has ended.
    virtual Result<Peer> peer_of(int socket) const = 0;
    // `held` is a Unix socket of that process. Returns the cgroup that its other end was made in, which
    // unlike a pid cannot pass to another process.
    virtual Result<uint64_t> cgroup_behind(int socket, int held) const = 0;
    // The kernel's decision, which fills in the query.
    virtual Result<bh_verdict_query> query_verdict(const bh_verdict_query &query) const = 0;
};

inline constexpr int own_descriptor = -1;

class Locator : public compile::Locator {
  public:
    // `fd` is open in the process at the other end of the socket `peer`, or in this one. `beneath`
    // names what lies under it and may not exist yet.
    virtual Result<compile::Location> of_descriptor(int peer, int fd, const std::vector<std::string> &beneath) = 0;
    // For the top of a tmpfs that the peer has just made for itself. Projects' rules do not apply in it.
    virtual Result<compile::Location> of_private(int peer, int fd) = 0;

    // Each filesystem on a location takes an entry of a table, and keeps it until it is unmounted. These are their
    // serial numbers, without BH_PRIVATE_FILESYSTEM.
    [[nodiscard]] virtual std::set<uint64_t> filesystems() const = 0;
    [[nodiscard]] virtual uint64_t last_filesystem() const = 0; // the next entry gets the next number
};

// Records that an agent leaves for its successor. They are pinned with the ids that they explain, so
// neither can outlive the other.
class PinnedStore {
  public:
    enum class Kind : uint32_t { project_name = 1, sandbox = 2, scheduled = 3, memory = 4 };

    virtual ~PinnedStore() = default;

    // All of it, or nothing. A record that fits in one bh_piece may replace another such, and does so in one step.
    virtual Result<> write(Kind kind, uint64_t id, std::string_view record) = 0;
    virtual void erase(Kind kind, uint64_t id) = 0;
    [[nodiscard]] virtual std::map<uint64_t, std::string> read(Kind kind) const = 0;
};

// What the rules between workloads need to know of the machine.
class Machine {
  public:
    struct Facts {
        std::set<SocketAddress> services; // which every project may reach
        std::set<uint16_t> slurm_ports;
        uint32_t shm_device = 0;

        bool operator==(const Facts &) const = default;
    };

    virtual ~Machine() = default;

    [[nodiscard]] virtual Facts read() const = 0;
    virtual Result<> write(const Facts &facts) = 0;
    [[nodiscard]] virtual bool is_service(const SocketAddress &address) const = 0;
    [[nodiscard]] virtual uint32_t maker_of(int ipc_file) const = 0; // the project, or 0
    [[nodiscard]] virtual uint64_t unowned_ipc_files() const = 0;    // whose maker could not be recorded
};

// The edges of every tree.
class Edges {
  public:
    virtual ~Edges() = default;

    // The number that was last given to a node. It lasts as long as the edges do.
    [[nodiscard]] virtual uint32_t last_node() const = 0;
    virtual Result<> set_last_node(uint32_t node) = 0;
    // Adds `first_node` to their numbers. On an error some may have been inserted.
    virtual Result<> insert(std::span<const compile::Edge> edges, uint32_t first_node) = 0;
    virtual void erase(const bh_edge_key &key) = 0;
    virtual void erase_if(const std::function<bool(const compile::Edge &)> &test) = 0; // may shrink the map too

    [[nodiscard]] virtual std::optional<bh_edge> find(const bh_edge_key &key) const = 0;
    [[nodiscard]] virtual std::vector<compile::Edge> all() const = 0;
    [[nodiscard]] virtual size_t size() const = 0;
};

// A generation is one configuration's projects and patterns. The id of its tree of owners names it.
class Generations {
  public:
    virtual ~Generations() = default;

    virtual Result<> add_pattern(const bh_glob_key &key, const bh_glob &pattern) = 0;
    virtual void erase_pattern(const bh_glob_key &key) = 0;
    // The name filter serves all generations, and only grows.
    virtual void add_to_filter(std::span<const uint32_t> slots, bool has_partitions) = 0;
    virtual void add_snapshot_initials(std::string_view initials) = 0;

    [[nodiscard]] virtual uint32_t current() const = 0;
    [[nodiscard]] virtual bool is_amended() const = 0;
    virtual void switch_to(uint32_t generation) = 0; // BH_AMENDED_OWNERS amends the current one
    virtual Result<> wait_for_readers() = 0;         // until no program still runs that began before the call
    virtual void drop_others() = 0;                  // the patterns that are not in force
};

} // namespace bulkhead::maps
