#include "agent/kernel/access_ring.h"

#include "agent/kernel/skeleton.h"

#include <sys/mman.h>

#include <chrono>

// The layout is in the kernel's Documentation/bpf/ringbuf.rst: a page with the consumer's position, a page with the
// producer's, and then the data twice over, so that no event wraps around.
namespace bulkhead::kernel {
namespace {

Result<std::shared_ptr<void>> map_pages(int map, size_t offset, size_t size, int protection) {
    void *pages = mmap(nullptr, size, protection, MAP_SHARED, map, static_cast<off_t>(offset));
    if (pages == MAP_FAILED) {
        return fail_errno("cannot map the ring buffer of accesses");
    }
    return std::shared_ptr<void>(pages, [size](void *start) { munmap(start, size); });
}

std::atomic_ref<uint64_t> position_in(const std::shared_ptr<void> &page) {
    return shared(*static_cast<uint64_t *>(page.get()));
}

} // namespace

Result<AccessRing> AccessRing::open(const Programs &programs) {
    const size_t page = getpagesize();
    AccessRing ring;
    ring.programs_ = &programs;
    ring.map_ = bpf_map__fd(programs.skeleton().maps.accesses);
    ring.consumer_ = TRY(map_pages(ring.map_, 0, page, PROT_READ | PROT_WRITE));
    ring.producer_ = TRY(map_pages(ring.map_, page, page + size_t{2} * BH_ACCESS_RING_SIZE, PROT_READ));
    ring.losses_ = TRY(map_pages(bpf_map__fd(programs.skeleton().maps.access_losses), 0, page, PROT_READ | PROT_WRITE));
    ring.follow_clock();
    return ring;
}

uint64_t AccessRing::written() const {
    return position_in(producer_).load(std::memory_order_acquire);
}

uint64_t AccessRing::freed() const {
    return position_in(consumer_).load(std::memory_order_acquire);
}

uint64_t AccessRing::read(size_t at_most, const Handler &visit) const {
    char *data = static_cast<char *>(producer_.get()) + getpagesize();
    uint64_t position = freed();
    for (const uint64_t end = written(); position < end && at_most-- > 0;) {
        char *header = data + position % BH_ACCESS_RING_SIZE;
        const uint32_t length = shared(*reinterpret_cast<uint32_t *>(header)).load(std::memory_order_acquire);
        if ((length & BPF_RINGBUF_BUSY_BIT) != 0) {
            break;
        }
        const std::string_view event(header + BPF_RINGBUF_HDR_SZ, length & ~BPF_RINGBUF_DISCARD_BIT);
        if ((length & BPF_RINGBUF_DISCARD_BIT) == 0) {
            visit(*reinterpret_cast<const bh_access *>(event.data()), event.substr(sizeof(bh_access)));
        }
        position += (BPF_RINGBUF_HDR_SZ + event.size() + 7) / 8 * 8;
    }
    return position;
}

void AccessRing::free_up_to(uint64_t position) {
    position_in(consumer_).store(position, std::memory_order_release);
}

bh_access_losses AccessRing::losses() const {
    auto &losses = *static_cast<bh_access_losses *>(losses_.get());
    return {shared(losses.no_room), shared(losses.no_location), shared(losses.stored)};
}

void AccessRing::set_stored_losses(uint64_t count) {
    shared(static_cast<bh_access_losses *>(losses_.get())->stored) = count;
}

void AccessRing::follow_clock() {
    timespec uptime{};
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    const std::chrono::nanoseconds boot = std::chrono::system_clock::now().time_since_epoch() -
                                          std::chrono::seconds(uptime.tv_sec) -
                                          std::chrono::nanoseconds(uptime.tv_nsec);
    shared(programs_->skeleton().data->boot_time_ns) = boot.count();
}

} // namespace bulkhead::kernel
