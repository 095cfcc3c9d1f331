#include "agent/kernel/maps.h"
#include "agent/kernel/skeleton.h"

#include <bit>

namespace bulkhead::kernel {
namespace {

bh_endpoint endpoint_of(const SocketAddress &address) {
    return {std::bit_cast<bh_address>(address.ip.bytes), address.port};
}

class KernelMachine final : public maps::Machine {
  public:
    explicit KernelMachine(const Programs &programs) : skeleton_(programs.skeleton()) {}

    [[nodiscard]] Facts read() const override {
        const auto machine = value_at<bh_machine>(skeleton_.maps.machine, only_slot);
        Facts facts{.shm_device = machine.shm_device};
        for (uint32_t word = 0; word < std::size(machine.slurm_ports); word++) {
            for (uint32_t bits = machine.slurm_ports[word]; bits != 0; bits &= bits - 1) {
                facts.slurm_ports.insert(word * 32 + std::countr_zero(bits));
            }
        }
        for (const auto &[service, unused] : entries_of<bh_endpoint, uint32_t>(skeleton_.maps.services)) {
            facts.services.insert({{std::to_array(service.address.bytes)}, service.port});
        }
        return facts;
    }

    Result<> write(const Facts &facts) override {
        bh_machine machine{.shm_device = facts.shm_device};
        for (const uint16_t port : facts.slurm_ports) {
            machine.slurm_ports[port / 32] |= 1U << (port % 32);
        }
        TRY(store(skeleton_.maps.machine, only_slot, machine));
        for (const SocketAddress &old : read().services) {
            if (!facts.services.contains(old)) {
                erase(skeleton_.maps.services, endpoint_of(old));
            }
        }
        for (const SocketAddress &service : facts.services) {
            TRY(is_service(service) ? Result<>() : store(skeleton_.maps.services, endpoint_of(service), uint32_t{1}));
        }
        return {};
    }

    [[nodiscard]] bool is_service(const SocketAddress &address) const override {
        return value_at(skeleton_.maps.services, endpoint_of(address)) != 0;
    }

    [[nodiscard]] uint32_t maker_of(int ipc_file) const override {
        return value_at(skeleton_.maps.ipc_files, ipc_file);
    }

    [[nodiscard]] uint64_t unowned_ipc_files() const override { return shared(skeleton_.data->unowned_ipc_files); }

  private:
    template <typename Value = uint32_t, typename Key> static Value value_at(const bpf_map *map, const Key &key) {
        Value value{};
        return bpf_map__lookup_elem(map, &key, sizeof(key), &value, sizeof(value), 0) == 0 ? value : Value{};
    }

    bulkhead_bpf &skeleton_;
};

} // namespace

std::unique_ptr<maps::Machine> open_machine(const Programs &programs) {
    return std::make_unique<KernelMachine>(programs);
}

} // namespace bulkhead::kernel
