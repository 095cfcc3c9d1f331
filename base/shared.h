// A value that is cheap to pass on, and that never changes while two owners can see it.
#pragma once

#include <memory>

namespace bulkhead {

template <typename T> class Shared {
  public:
    Shared(T value = {}) : value_(std::make_shared<T>(std::move(value))) {}

    const T &operator*() const { return *value_; }
    const T *operator->() const { return value_.get(); }
    operator const T &() const { return *value_; }
    bool operator==(const Shared &) const = default; // by identity

    // Copy on write: the only owner changes the value in place, and any other gets a copy first.
    T &edit() {
        if (value_.use_count() > 1) {
            value_ = std::make_shared<T>(*value_);
        }
        return *value_;
    }

  private:
    std::shared_ptr<T> value_;
};

} // namespace bulkhead
