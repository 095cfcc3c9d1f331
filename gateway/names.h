// Goes through a directory's names in a bounded amount of memory.
#pragma once

#include "base/fd.h"

#include <optional>

namespace bulkhead::gateway {

// The names come in batches, each in order, so a directory that fits in one is sorted as a whole.
class Names {
  public:
    // `room` is the bytes that one request has for all the directories that it is in. Each takes up to half of what is
    // left.
    Names(int directory, size_t &room) : directory_(directory), room_(room) {}
    Names(const Names &) = delete;
    Names &operator=(const Names &) = delete;
    ~Names() { room_ += taken_; }

    Result<std::optional<std::string>> next(); // none at the end

  private:
    Result<> read_batch();

    int directory_;
    size_t &room_;
    size_t taken_ = 0;
    std::vector<std::string> batch_; // the last first
    bool is_read_ = false;
};

inline constexpr size_t room_for_names = size_t{2} << 20;

} // namespace bulkhead::gateway
