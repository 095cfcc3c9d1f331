// Counts what each party holds of something that all use.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace bulkhead::http {

// Safe from any thread.
class Slots {
  public:
    using Slot = std::shared_ptr<void>; // given back with its last copy

    // Null if the party holds `quota` already, or all together hold `room`.
    Slot take(const std::string &client_id, size_t quota, size_t room = SIZE_MAX);

  private:
    std::mutex mutex_;
    std::map<std::string, size_t> held_;
    size_t total_ = 0;
};

} // namespace bulkhead::http
