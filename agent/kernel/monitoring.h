// What the agent reads back from the programs: exact counts, events while the ring has room, and how full the maps are.
#pragma once

#include "agent/kernel/programs.h"
#include "base/fd.h"

#include <array>
#include <functional>

struct ring_buffer;

namespace bulkhead::kernel {

struct Counts {
    std::vector<std::pair<bh_counter_key, uint64_t>> denials;
    std::array<uint64_t, BH_OPERATIONS> cross_project;
    std::array<uint64_t, BH_LOSSES> losses;
    bh_access_losses access_losses;
};

// Safe from any thread.
Counts read_counts(const Programs &programs);

class EventReader {
  public:
    using Handler = std::function<void(const bh_event &event, std::string_view texts)>;

    static Result<std::unique_ptr<EventReader>> open(const Programs &programs, Handler handler);

    // Safe from any thread. Returns whether an event is there, after waiting this long for one.
    [[nodiscard]] bool wait(int milliseconds) const;
    void wake() const; // ends the current wait, or the next
    void consume(size_t at_most);

  private:
    Handler handler_;
    size_t left_ = 0;
    int map_ = -1;
    os::Fd waker_;
    std::unique_ptr<ring_buffer, void (*)(ring_buffer *)> ring_ = {nullptr, nullptr};
};

struct MapUse {
    const char *name;
    size_t entries, capacity;
};

// Safe from any thread. The map of edges is too large to count each time, so the caller passes its size.
std::vector<MapUse> map_use(const Programs &programs, size_t projects, size_t edges);

} // namespace bulkhead::kernel
