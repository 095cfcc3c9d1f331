#include "agent/kernel/maps.h"
#include "agent/kernel/skeleton.h"

namespace bulkhead::kernel {
namespace {

template <typename Key, typename Value> void erase_others(const bpf_map *map, uint32_t generation) {
    for (const auto &[key, value] : entries_of<Key, Value>(map)) {
        if (key.owners != generation) {
            erase(map, key);
        }
    }
}

class KernelGenerations final : public maps::Generations {
  public:
    explicit KernelGenerations(const Programs &programs) : programs_(programs), skeleton_(programs.skeleton()) {}

    Result<> add_project(const bh_project_key &key, const bh_project &project) override {
        return store(skeleton_.maps.projects, key, project);
    }

    Result<> add_pattern(const bh_pattern_key &key, const bh_pattern &pattern) override {
        return store(skeleton_.maps.patterns, key, pattern);
    }

    void add_to_filter(std::span<const uint32_t> slots, bool has_partitions) override {
        for (const uint32_t slot : slots) {
            skeleton_.bss->name_filter[slot / 8] |= 1U << (slot % 8);
        }
        skeleton_.bss->has_partitions |= has_partitions ? 1 : 0;
    }

    void add_snapshot_initials(std::string_view initials) override {
        for (const unsigned char initial : initials) {
            skeleton_.bss->snapshot_initials[initial / 64] |= 1ULL << (initial % 64);
        }
    }

    [[nodiscard]] uint32_t current() const override { return skeleton_.bss->current_owners; }
    void switch_to(uint32_t generation) override { shared(skeleton_.bss->current_owners) = generation; }
    Result<> wait_for_readers() override { return programs_.wait_for_readers(); }

    void drop_others() override {
        erase_others<bh_project_key, bh_project>(skeleton_.maps.projects, current());
        erase_others<bh_pattern_key, bh_pattern>(skeleton_.maps.patterns, current());
    }

    void outdate_cache() override { shared(skeleton_.bss->cache_epoch)++; }

  private:
    const Programs &programs_;
    bulkhead_bpf &skeleton_;
};

} // namespace

std::unique_ptr<maps::Generations> open_generations(const Programs &programs) {
    return std::make_unique<KernelGenerations>(programs);
}

} // namespace bulkhead::kernel
