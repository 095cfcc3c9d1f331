// The kernel's maps and cgroups, in memory.
#pragma once

#include "agent/maps/maps.h"
#include "base/path.h"
#include "base/text.h"

#include <algorithm>
#include <set>

namespace bulkhead {

// Fails one chosen change of the kernel's state.
struct Faults {
    int countdown = 0; // 0 fails none
    int code = ENOMEM;
    bool is_lasting = false; // fails every one
    std::function<void()> on_step = [] {};

    Result<> step() {
        on_step();
        const bool is_due = countdown == 1 || is_lasting;
        countdown = std::max(countdown - 1, 0);
        return is_due ? fail_with(code, "an injected fault") : Result<>();
    }
};

struct FakeCgroups final : os::Cgroups {
    PathMap<uint64_t> ids = {{"/", 1}};
    std::map<pid_t, std::string> processes = {{getpid(), "/"}};
    std::function<void(uint64_t)> on_removal;
    uint64_t last_id = 1;
    std::string nowhere = "/nowhere";

    uint64_t make(std::string_view path) {
        if (!ids.contains(path)) {
            make(parent_of(path));
            ids.emplace(path, ++last_id);
        }
        return ids.find(path)->second;
    }

    [[nodiscard]] const std::string &mount_point() const override { return nowhere; }
    Result<os::Cgroup> open(const std::string &path) const override {
        return ids.contains(path) ? Result<os::Cgroup>(os::Cgroup{path, {}, ids.at(path)})
                                  : fail_with(ENOENT, "{}", path);
    }
    Result<os::Cgroup> open_by_id(uint64_t id) const override {
        const auto found = std::ranges::find(ids, id, &PathMap<uint64_t>::value_type::second);
        return open(found != ids.end() ? found->first : "");
    }
    Result<std::string> of_process(pid_t pid) const override {
        return processes.contains(pid) ? Result<std::string>(processes.at(pid)) : fail("no such process");
    }
    [[nodiscard]] std::vector<std::string> descendants(const std::string &path) const override {
        std::vector<std::string> found;
        for (const auto &[each, id] : ids) {
            if (each != path && is_within(each, path)) {
                found.push_back(each);
            }
        }
        return found;
    }
    [[nodiscard]] bool is_empty(const std::string &path) const override {
        return std::ranges::none_of(processes, [&](const auto &process) { return is_within(process.second, path); });
    }
    [[nodiscard]] std::optional<pid_t> first_process(const std::string &path) const override {
        const auto found = std::ranges::find(processes, path, &std::pair<const pid_t, std::string>::second);
        return found != processes.end() ? std::optional(found->first) : std::nullopt;
    }
    Result<os::Cgroup> make_child(const std::string &parent, const std::string &prefix) override {
        return open_by_id(make(child_of(parent, fmt::format("{}{}", prefix, last_id))));
    }
    Result<> remove(const std::string &path) override {
        const uint64_t id = TRY(open(path)).id;
        if (!is_empty(path) || !descendants(path).empty()) {
            return fail_with(EBUSY, "{}", path);
        }
        on_removal(id);
        ids.erase(path);
        return {};
    }
    Result<> add_process(const os::Cgroup &cgroup, pid_t pid) override {
        processes[pid] = cgroup.path;
        return {};
    }
    Result<> make_threaded(const os::Cgroup & /*cgroup*/) override { return {}; }
    bool try_lock(const os::Cgroup & /*cgroup*/) override { return true; }
};

// A socket's number is its peer's pid.
struct FakeBindings final : maps::Bindings {
    FakeBindings(FakeCgroups &cgroups, Faults &faults) : cgroups(cgroups), faults(faults) {
        cgroups.on_removal = [this](uint64_t id) { entries.erase(id); };
    }

    FakeCgroups &cgroups;
    Faults &faults;
    std::map<uint64_t, bh_binding> entries;
    std::vector<std::string> matched; // the cgroups that patterns were tried on

    Result<maps::CgroupState> read(const os::Cgroup &cgroup) const override {
        maps::CgroupState state{};
        for (const auto &[path, id] : cgroups.ids) { // the outermost first
            if (!is_within(cgroup.path, path) || !entries.contains(id)) {
                continue;
            }
            const bh_binding &binding = entries.at(id);
            const bool is_outer = (binding.flags & BH_OUTER_CGROUP) != 0;
            bh_subject &subject = state.effective;
            subject.project = binding.project != 0 ? binding.project : subject.project;
            subject.sandboxes += binding.rules != 0 ? 1 : 0;
            subject.flags |= binding.flags & BH_SUBJECT_FLAGS;
            const bh_kind unbound = is_outer || (binding.flags & BH_GUARD) != 0 ? BH_KIND_GUARDED : BH_KIND_FREE;
            const bh_kind kind = !is_outer && maps::is_bound(binding) ? BH_KIND_BOUND : unbound;
            subject.kind = std::max<unsigned>(subject.kind, (binding.flags & BH_BROKEN) != 0 ? BH_KIND_BROKEN : kind);
            state.own = id == cgroup.id ? binding : state.own;
        }
        return state;
    }
    Result<> write(const os::Cgroup &cgroup, const bh_binding &binding) override {
        TRY(faults.step());
        entries[cgroup.id] = binding;
        return {};
    }
    Result<> match_patterns(const os::Cgroup &cgroup) override {
        TRY(faults.step());
        matched.push_back(cgroup.path);
        return {};
    }
    [[nodiscard]] maps::Overflow overflow() const override { return {}; }
    Result<> retry_overflowed(const os::Cgroup & /*cgroup*/) override { return {}; }
    [[nodiscard]] bool contains(uint64_t cgroup) const override { return entries.contains(cgroup); }
    [[nodiscard]] std::map<uint64_t, bh_binding> all() const override { return entries; }
    Result<maps::Peer> peer_of(int socket) const override {
        const os::Cgroup cgroup = TRY(cgroups.open(TRY(cgroups.of_process(socket))));
        return maps::Peer{cgroup.id, TRY(read(cgroup)).effective};
    }
    Result<uint64_t> cgroup_behind(int /*socket*/, int held) const override { return TRY(peer_of(held)).cgroup; }
    Result<bh_verdict_query> query_verdict(const bh_verdict_query & /*query*/) const override {
        return fail("only the kernel can");
    }
};

// Everything but a private directory and `mount_point` lies on one filesystem, and every descriptor is of its top.
struct FakeLocator final : maps::Locator {
    std::set<uint64_t> mounted = {1};
    uint64_t last = 1;
    std::string mount_point = "/nowhere";

    static compile::Location at(const std::string &path) { return {{{1, 2}, split(path, '/')}}; }

    Result<compile::Location> of_descriptor(int /*peer*/, int /*fd*/,
                                            const std::vector<std::string> &beneath) override {
        return at(joined(beneath, "/"));
    }
    Result<compile::Location> of_private(int /*peer*/, int /*fd*/) override {
        mounted.insert(++last);
        return compile::Location{{{BH_PRIVATE_FILESYSTEM | last, 1}, {}}};
    }
    [[nodiscard]] std::set<uint64_t> filesystems() const override { return mounted; }
    [[nodiscard]] uint64_t last_filesystem() const override { return last; }
    Result<compile::Location> of_path(const std::string &path) override {
        compile::Location location = at(path);
        if (is_within(path, mount_point)) {
            location.insert(location.begin(), {{99, 2}, split(path.substr(mount_point.size()), '/')});
        }
        return location;
    }
};

struct FakePinnedStore final : maps::PinnedStore {
    explicit FakePinnedStore(Faults &faults) : faults(faults) {}

    Faults &faults;
    std::map<Kind, std::map<uint64_t, std::string>> records;

    Result<> write(Kind kind, uint64_t id, std::string_view record) override {
        TRY(faults.step());
        records[kind][id] = record;
        return {};
    }
    void erase(Kind kind, uint64_t id) override { records[kind].erase(id); }
    [[nodiscard]] std::map<uint64_t, std::string> read(Kind kind) const override {
        return records.contains(kind) ? records.at(kind) : std::map<uint64_t, std::string>();
    }
};

struct FakeEdges final : maps::Edges {
    explicit FakeEdges(Faults &faults) : faults(faults) {}

    Faults &faults;
    std::map<std::string, compile::Edge> entries;
    uint32_t last = 0;

    static std::string bytes(const bh_edge_key &key) { return {reinterpret_cast<const char *>(&key), sizeof(key)}; }

    [[nodiscard]] uint32_t last_node() const override { return last; }
    Result<> set_last_node(uint32_t node) override {
        TRY(faults.step());
        last = node;
        return {};
    }
    Result<> insert(std::span<const compile::Edge> edges, uint32_t first_node) override {
        for (compile::Edge edge : edges) {
            TRY(faults.step());
            edge.key.node += first_node;
            edge.value.node += first_node;
            entries[bytes(edge.key)] = edge;
        }
        return {};
    }
    void erase(const bh_edge_key &key) override {
        entries.erase(bytes(key));
        faults.on_step();
    }
    void erase_if(const std::function<bool(const compile::Edge &)> &test) override {
        std::erase_if(entries, [&](const auto &entry) { return test(entry.second); });
    }
    [[nodiscard]] std::optional<bh_edge> find(const bh_edge_key &key) const override {
        return entries.contains(bytes(key)) ? std::optional(entries.at(bytes(key)).value) : std::nullopt;
    }
    [[nodiscard]] std::vector<compile::Edge> all() const override {
        std::vector<compile::Edge> edges;
        std::ranges::transform(entries, std::back_inserter(edges), [](const auto &entry) { return entry.second; });
        return edges;
    }
    [[nodiscard]] size_t size() const override { return entries.size(); }
};

struct FakeGenerations final : maps::Generations {
    explicit FakeGenerations(Faults &faults) : faults(faults) {}

    Faults &faults;
    std::map<std::pair<uint32_t, uint32_t>, bh_glob> patterns; // by generation and index
    uint32_t generation = 0;
    bool amended = false;
    std::set<uint32_t> filter;

    Result<> add_pattern(const bh_glob_key &key, const bh_glob &pattern) override {
        TRY(faults.step());
        patterns[{key.owners, key.index}] = pattern;
        return {};
    }
    void erase_pattern(const bh_glob_key &key) override { patterns.erase({key.owners, key.index}); }
    void add_to_filter(std::span<const uint32_t> slots, bool /*has_partitions*/) override {
        filter.insert(slots.begin(), slots.end());
    }
    void add_snapshot_initials(std::string_view /*initials*/) override {}
    [[nodiscard]] uint32_t current() const override { return generation; }
    [[nodiscard]] bool is_amended() const override { return amended; }
    void switch_to(uint32_t next) override {
        amended = next == BH_AMENDED_OWNERS;
        generation = amended ? generation : next;
    }
    Result<> wait_for_readers() override { return faults.step(); }
    void drop_others() override {
        std::erase_if(patterns, [&](const auto &entry) {
            return entry.first.first != generation && (entry.first.first != BH_AMENDED_OWNERS || !amended);
        });
    }
};

// What outlives an agent.
struct FakeKernel {
    Faults faults;
    FakeCgroups cgroups;
    FakeBindings bindings{cgroups, faults};
    FakeLocator locator;
    FakePinnedStore pinned_store{faults};
    FakeEdges edges{faults};
    FakeGenerations generations{faults};
};

} // namespace bulkhead
