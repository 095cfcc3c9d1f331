#include "agent/kernel/monitoring.h"

#include "agent/kernel/skeleton.h"

#include <poll.h>
#include <sys/eventfd.h>

namespace bulkhead::kernel {
namespace {

template <typename Key, typename Value> MapUse use_of(const bpf_map *map) {
    return {bpf_map__name(map), entries_of<Key, Value>(map).size(), bpf_map__max_entries(map)};
}

} // namespace

Counts read_counts(const Programs &programs) {
    const bulkhead_bpf &skeleton = programs.skeleton();
    Counts counts{.denials = entries_of<bh_counter_key, uint64_t>(skeleton.maps.counters)};
    for (size_t index = 0; index < BH_OPERATIONS; index++) {
        counts.cross_project.at(index) = shared(skeleton.bss->state.cross_project_denials[index]);
    }
    for (size_t index = 0; index < BH_LOSSES; index++) {
        counts.losses.at(index) = shared(skeleton.bss->state.losses[index]);
    }
    bpf_map__lookup_elem(skeleton.maps.access_losses, &only_slot, sizeof(only_slot), &counts.access_losses,
                         sizeof(counts.access_losses), 0);
    return counts;
}

Result<std::unique_ptr<EventReader>> EventReader::open(const Programs &programs, Handler handler) {
    auto reader = std::make_unique<EventReader>();
    reader->handler_ = std::move(handler);
    const auto on_event = [](void *self, void *data, size_t size) {
        const std::string_view record(static_cast<const char *>(data), size);
        auto &reader = *static_cast<EventReader *>(self);
        reader.handler_(*static_cast<const bh_event *>(data), record.substr(sizeof(bh_event)));
        return --reader.left_ > 0 ? 0 : -EAGAIN; // an error ends the round, with this event consumed
    };
    reader->map_ = bpf_map__fd(programs.skeleton().maps.events);
    reader->waker_ = os::Fd(eventfd(0, EFD_CLOEXEC));
    reader->ring_ = {ring_buffer__new(reader->map_, on_event, reader.get(), nullptr), ring_buffer__free};
    if (!reader->ring_) {
        return fail_errno("cannot open the ring buffer");
    }
    return reader;
}

bool EventReader::wait(int milliseconds) const {
    std::array<pollfd, 2> ready = {{{map_, POLLIN}, {milliseconds > 0 ? waker_.get() : -1, POLLIN}}};
    if (eventfd_t count = 0; poll(ready.data(), ready.size(), milliseconds) > 0 && ready[1].revents != 0) {
        eventfd_read(waker_.get(), &count);
    }
    return ready[0].revents != 0;
}

void EventReader::wake() const {
    eventfd_write(waker_.get(), 1);
}

void EventReader::consume(size_t at_most) {
    left_ = at_most;
    ring_buffer__consume(ring_.get());
}

std::vector<MapUse> map_use(const Programs &programs, size_t projects, size_t edges) {
    // For users' dashboards the pinned store is labelled "notes", and projects, though they are edges, have a label.
    const auto &maps = programs.skeleton().maps;
    return {use_of<uint64_t, bh_binding>(maps.bindings),
            {"projects", projects, BH_MAX_PROJECTS},
            use_of<bh_glob_key, bh_glob>(maps.patterns),
            use_of<uint32_t, uint64_t>(maps.filesystems),
            use_of<bh_counter_key, uint64_t>(maps.counters),
            {"notes", entries_of<bh_piece_key, bh_piece>(maps.handover).size(), BH_MAX_PIECES},
            {"edges", edges, BH_MAX_EDGES}};
}

} // namespace bulkhead::kernel
