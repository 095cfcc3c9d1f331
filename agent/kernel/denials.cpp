#include "agent/kernel/denials.h"

#include "agent/kernel/skeleton.h"

namespace bulkhead::kernel {

Counts read_counts(const Programs &programs) {
    const bulkhead_bpf &skeleton = programs.skeleton();
    Counts counts{.denials = entries_of<bh_counter_key, uint64_t>(skeleton.maps.counters)};
    for (size_t index = 0; index < BH_OPERATIONS; index++) {
        counts.cross_project.at(index) = shared(skeleton.bss->cross_project_denials[index]);
    }
    for (size_t index = 0; index < BH_LOSSES; index++) {
        counts.losses.at(index) = shared(skeleton.bss->losses[index]);
    }
    return counts;
}

Result<std::unique_ptr<EventReader>> EventReader::open(const Programs &programs, Handler handler) {
    auto reader = std::make_unique<EventReader>();
    reader->handler_ = std::move(handler);
    const auto on_event = [](void *self, void *data, size_t size) {
        const std::string_view record(static_cast<const char *>(data), size);
        static_cast<EventReader *>(self)->handler_(*static_cast<const bh_event *>(data),
                                                   record.substr(sizeof(bh_event)));
        return 0;
    };
    reader->ring_ = {ring_buffer__new(bpf_map__fd(programs.skeleton().maps.events), on_event, reader.get(), nullptr),
                     ring_buffer__free};
    if (!reader->ring_) {
        return fail_errno("cannot open the ring buffer");
    }
    return reader;
}

int EventReader::poll(int milliseconds) {
    return std::max(ring_buffer__poll(ring_.get(), milliseconds), 0);
}

} // namespace bulkhead::kernel
