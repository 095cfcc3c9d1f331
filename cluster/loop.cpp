#include "cluster/loop.h"

#include <utility>

namespace bulkhead::cluster {

void Signal::raise() {
    const std::scoped_lock lock(mutex_);
    is_raised_ = true;
    condition_.notify_one();
}

bool Signal::wait(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    condition_.wait_for(lock, timeout, [this] { return is_raised_; });
    return std::exchange(is_raised_, false);
}

bool ErrorLog::operator()(const Result<> &outcome) {
    const std::string error = outcome ? "" : outcome.error().message;
    if (std::exchange(last_, error) != error) {
        notice_(fmt::format("{}: {}", subject_, outcome ? "it works again" : error));
    }
    return outcome.has_value();
}

bool RateLimit::take() {
    const auto now = std::chrono::steady_clock::now();
    tokens_ = std::min(burst_,
                       tokens_ + per_second_ * std::chrono::duration<double>(now - std::exchange(last_, now)).count());
    if (tokens_ < 1) {
        return false;
    }
    tokens_--;
    return true;
}

} // namespace bulkhead::cluster
