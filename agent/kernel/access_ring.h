// Reads the ring buffer of recorded accesses. libbpf's reader frees each event as it hands it over. This one frees them
// only once they are stored, so the next agent gets what a killed one had read.
#pragma once

#include "agent/kernel/programs.h"

#include <functional>

namespace bulkhead::kernel {

class AccessRing {
  public:
    using Handler = std::function<void(const bh_access &event, std::string_view texts)>;

    static Result<AccessRing> open(const Programs &programs);

    [[nodiscard]] int fd() const { return map_; } // readable while an event waits

    // Positions count the bytes that have passed through. Both are safe from any thread.
    [[nodiscard]] uint64_t written() const;
    [[nodiscard]] uint64_t freed() const;

    // Visits the oldest events that are not freed, and returns the position after them.
    [[nodiscard]] uint64_t read(size_t at_most, const Handler &visit) const;
    void free_up_to(uint64_t position);

    [[nodiscard]] bh_access_losses losses() const; // safe from any thread
    void set_stored_losses(uint64_t count);

    void follow_clock(); // which the programs do not see being set

  private:
    const Programs *programs_ = nullptr;
    int map_ = -1;
    std::shared_ptr<void> consumer_, producer_, losses_; // mappings
};

} // namespace bulkhead::kernel
